package printable

import (
	"fmt"
	"strconv"
)

// Count writes a count as people read it, such as 1,234,567.
func Count(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}
