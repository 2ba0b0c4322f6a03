package main

import "testing"

func TestRunsMeetWithinAnHour(t *testing.T) {
	hours := func(picture string) (set []bool) {
		for _, c := range picture {
			set = append(set, c == '#')
		}
		return set
	}
	met, unmet := runs(
		hours("##...#....###...#"),
		hours(".#....#.#........"),
		1,
	)
	if met != 2 || unmet != 2 {
		t.Errorf("got %d met and %d unmet, want 2 and 2", met, unmet)
	}
}
