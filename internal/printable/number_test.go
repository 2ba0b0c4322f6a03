package printable

import "testing"

func TestOnlyAllAndNonePrintAsAllAndNone(t *testing.T) {
	for share, want := range map[float64]string{
		0: "0%", 1e-7: "0.00001%", 0.0254: "2.5%", 0.5: "50%", 0.973: "97%", 0.994: "99%",
		0.996: "99.6%", 0.99962: "99.96%", 1 - 1e-7: "99.99999%", 1 - 1e-16: "100%", 1: "100%",
	} {
		if got := Percent(share); got != want {
			t.Errorf("Percent(%v) = %s, want %s", share, got, want)
		}
	}
}
