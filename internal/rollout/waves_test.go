package rollout

import (
	"slices"
	"testing"
)

func TestTheLastSizeRepeatsAndNoWaveIsEmpty(t *testing.T) {
	for _, c := range []struct {
		total int
		sizes []Size
		want  []int
	}{
		{1000, DefaultWaves, []int{1, 250, 749}},
		{1, DefaultWaves, []int{1}},
		{3, DefaultWaves, []int{1, 1, 1}},
		{7, []Size{{Count: 1}, {Count: 4}}, []int{1, 4, 2}},
	} {
		if got := Split(c.total, c.sizes); !slices.Equal(got, c.want) {
			t.Errorf("%d by %v gave %v", c.total, c.sizes, got)
		}
	}
}

func FuzzWavesOfAnySizeHoldEveryTarget(f *testing.F) {
	for _, seed := range []string{"1", "0.001%", "NaN%", "1e2%", "-1", "2147483647"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		sum := 0
		for _, wave := range Split(10, []Size{size}) {
			sum += wave
		}
		if err == nil && (sum != 10 || size.AtMost(10) < 0) {
			t.Errorf("%q holds %d", text, sum)
		}
	})
}
