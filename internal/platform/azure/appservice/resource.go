package appservice

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
)

// resource is the part of a site or a slot that Amend reads.
type resource struct {
	ID         string            `json:"id"`
	Kind       string            `json:"kind"`
	Tags       map[string]string `json:"tags"`
	Properties struct {
		State string `json:"state"`
		// Reserved is true on Linux.
		Reserved bool   `json:"reserved"`
		SKU      string `json:"sku"`
		Host     string `json:"defaultHostName"`
		// LastModified is in UTC, without the zone.
		LastModified string `json:"lastModifiedTimeUtc"`
		Operation    string `json:"inProgressOperationId"`
		// SwappingWith names the other slot of a swap that has been begun.
		SwappingWith string `json:"targetSwapSlot"`
		LastSwap     struct {
			At          string `json:"timestampUtc"`
			Source      string `json:"sourceSlotName"`
			Destination string `json:"destinationSlotName"`
		} `json:"slotSwapStatus"`
	} `json:"properties"`
}

func (r resource) isLinux() bool {
	return r.Properties.Reserved || slices.Contains(strings.Split(r.Kind, ","), "linux")
}

func (r resource) onContainerApps() bool { return strings.Contains(r.Kind, "azurecontainerapps") }

// parseTime gives the zero time for one that cannot be read, which leaves the order of reads unknown.
func parseTime(text string) time.Time {
	t, _ := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(text, "Z"))
	return t
}

// fileTime reads an ETag, which counts tenths of a microsecond since 1601 in hexadecimal.
func fileTime(etag string) time.Time {
	const ticksPerSecond, secondsTo1970 = 10_000_000, 11_644_473_600
	ticks, err := strconv.ParseInt(strings.Trim(etag, `"`), 16, 64)
	if seconds := ticks/ticksPerSecond - secondsTo1970; err == nil && seconds > 0 && seconds < 1<<32 {
		return time.Unix(seconds, ticks%ticksPerSecond*100).UTC()
	}
	return time.Time{}
}

// modified returns when it was last written. A swap gives it the other slot's own time, which can be earlier than the one it had.
func (r resource) modified(etag string) time.Time {
	if r.onContainerApps() { // it has no ETag, and its time is not known to follow its settings
		return time.Time{}
	}
	return slices.MaxFunc([]time.Time{parseTime(r.Properties.LastModified), fileTime(etag), r.swap().At}, time.Time.Compare)
}

func (r resource) swap() remote.Swap {
	s := r.Properties.LastSwap
	return remote.Swap{At: parseTime(s.At), Of: fmt.Sprintf("the slots %s and %s", strings.ToLower(s.Source), strings.ToLower(s.Destination))}
}

// obstacle returns what keeps it from being written now, or "".
func (r resource) obstacle() string {
	if other := r.Properties.SwappingWith; other != "" {
		return swapping(other)
	} else if r.Properties.Operation != "" {
		return "an operation on the site is in progress"
	}
	return ""
}

func swapping(other string) string {
	return fmt.Sprintf("a swap with the slot %s, or its preview, is under way; finish or cancel that", strings.ToLower(other))
}
