package cli

import (
	"regexp"
	"strconv"
	"time"
)

var days = regexp.MustCompile(`^(\d{1,4})([dw])(.*)$`)

// parseLength is time.ParseDuration with days and weeks, as in 1d or 2w or 1d12h.
func parseLength(text string) (time.Duration, error) {
	match := days.FindStringSubmatch(text)
	if match == nil {
		return time.ParseDuration(text)
	}
	count, _ := strconv.Atoi(match[1]) // it is digits
	return time.ParseDuration(strconv.Itoa(count*map[string]int{"d": 24, "w": 168}[match[2]]) + "h" + match[3])
}

// parseMoment reads a time. A length, or a time of day, is taken forward from now if the direction is 1, and back if it is -1.
func parseMoment(text string, direction int) *time.Time {
	now := time.Now()
	if length, err := parseLength(text); err == nil {
		return new(now.Add(length * time.Duration(direction)))
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		clock, err := time.Parse(layout, text)
		for day := 0; err == nil; day += direction {
			if t := time.Date(now.Year(), now.Month(), now.Day()+day, clock.Hour(), clock.Minute(), clock.Second(), 0, time.Local); t.Compare(now) == direction {
				return &t
			}
		}
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return &t
		}
	}
	// As Amend prints it. Go takes a zone that it does not know for UTC, so only the one here will do.
	if t, err := time.ParseInLocation(time.DateTime+" MST", text, time.Local); err == nil && (t.Location() == time.Local || t.Location() == time.UTC) {
		return &t
	}
	return nil
}

// A moment is in the past.
type moment struct{ at *time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	if m.at = parseMoment(string(text), -1); m.at == nil {
		return inputErrorf("give how long ago (90m, 1d), a time of day (02:30), a date (2026-01-31) or a time (2026-01-31T09:00:00Z)")
	}
	return nil
}

// A future is a moment that is to come.
type future moment

func (f *future) UnmarshalText(text []byte) error {
	if f.at = parseMoment(string(text), 1); f.at == nil {
		return inputErrorf("give a time of day (02:00), how long from now (90m, 1d) or a time (2026-01-31T09:00:00Z)")
	}
	return nil
}
