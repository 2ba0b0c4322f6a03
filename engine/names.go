package engine

import (
	"fmt"
	"slices"
)

// nameOf returns the name of one value of an enumeration.
func nameOf[E ~uint8](typeName string, value E, names []string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("%s(%d)", typeName, uint8(value))
}

// parseName is the inverse of nameOf.
func parseName[E ~uint8](noun string, value *E, names []string, text []byte) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("engine: %.32q is not a %s", text, noun)
	}
	*value = E(i)
	return nil
}
