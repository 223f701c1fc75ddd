package report

import (
	"time"

	"sbx/internal/audit"
)

// A DayTraffic counts the requests of one day in UTC.
type DayTraffic struct {
	Day     string `json:"day"`
	Allowed int    `json:"allowed"`
	Denied  int    `json:"denied"`
}

// Traffic returns the last n days, today last, including those without requests.
func Traffic(db *audit.DB, n int, now time.Time) ([]DayTraffic, error) {
	first := audit.Day(now).AddDate(0, 0, 1-n)
	counted, err := db.TrafficByDay(first)
	if err != nil {
		return nil, err
	}
	days := make([]DayTraffic, n)
	for i := range days {
		days[i].Day = first.AddDate(0, 0, i).Format(time.DateOnly)
	}
	for _, c := range counted {
		if i := int(c.Day.Sub(first) / (24 * time.Hour)); i < n { // a wrong clock may have logged future days
			days[i].Allowed, days[i].Denied = c.Allowed, c.Denied
		}
	}
	return days, nil
}
