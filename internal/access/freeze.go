package access

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files
)

// A Freeze is a time in which nothing may be changed. From and To are either
// dates with times, for one window, or times of day, for one on each of Days.
type Freeze struct {
	From     string   `yaml:"from"`
	To       string   `yaml:"to"`
	Days     []string `yaml:"days"`
	TimeZone string   `yaml:"timeZone"`

	zone       *time.Location
	start, end time.Time
	daily      bool
	days       []time.Weekday
}

func (f *Freeze) compile() (err error) {
	if f.zone, err = time.LoadLocation(f.TimeZone); err != nil || f.TimeZone == "" {
		return errors.New("give a timeZone such as Europe/Berlin or UTC")
	}
	for _, name := range f.Days {
		day := time.Sunday
		for day <= time.Saturday && !strings.EqualFold(name, day.String()) && !strings.EqualFold(name, day.String()[:3]) {
			day++
		}
		if f.days = append(f.days, day); day > time.Saturday {
			return fmt.Errorf("%q is not a day of the week", name)
		}
	}
	from, to := f.From, f.To
	if len(f.Days) > 0 {
		from, to = cmp.Or(from, "00:00"), cmp.Or(to, "00:00")
	}
	for _, layout := range []string{"15:04", "2006-01-02 15:04", "2006-01-02T15:04", time.DateTime} {
		start, err1 := time.ParseInLocation(layout, from, f.zone)
		end, err2 := time.ParseInLocation(layout, strings.Replace(to, "24:00", "00:00", 1), f.zone)
		if strings.Contains(to, "24:00") {
			end = end.AddDate(0, 0, 1)
		}
		if f.start, f.end, f.daily = start, end, layout == "15:04"; err1 == nil && err2 == nil && (f.daily || end.After(start) && len(f.Days) == 0) {
			return nil
		}
	}
	return errors.New(`give from and to as times of day ("17:00"), with days if you like, or as dates in order ("2026-12-24 00:00")`)
}

// holds reports whether now is in the window. One that ends at or before its start runs into the next day.
func (f *Freeze) holds(now time.Time) bool {
	if !f.daily {
		return !now.Before(f.start) && now.Before(f.end)
	}
	now = now.In(f.zone)
	minutes := func(t time.Time) int { return t.Hour()*60 + t.Minute() }
	on := func(day time.Weekday) bool { return len(f.days) == 0 || slices.Contains(f.days, day) }
	at, from, to := minutes(now), minutes(f.start), minutes(f.end)
	if from < to {
		return on(now.Weekday()) && at >= from && at < to
	}
	return on(now.Weekday()) && at >= from || on((now.Weekday()+6)%7) && at < to
}

func (f *Freeze) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s from %s to %s, %s", strings.Join(f.Days, ", "), cmp.Or(f.From, "00:00"), cmp.Or(f.To, "24:00"), f.TimeZone))
}
