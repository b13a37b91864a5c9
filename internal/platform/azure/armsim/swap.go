package armsim

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

func getSticky(_ *request, st *site) reply {
	if st.sticky == nil {
		return withProperties(object{"appSettingNames": nil, "connectionStringNames": nil, "azureStorageConfigNames": nil})
	}
	return withProperties(st.sticky)
}

func putSticky(r *request, st *site) reply {
	names, readable := sent[object](r)
	if !readable {
		return badBody
	}
	st.sticky = object{"appSettingNames": []any{}, "connectionStringNames": []any{}, "azureStorageConfigNames": []any{}}
	mergePatch(st.sticky, names)
	return withProperties(st.sticky)
}

// swapped returns what one slot holds after it has taken another's content, and kept what is sticky.
func (s *Sim) swapped(keeper, other *site) content {
	sticky, c := s.sites[keeper.parentKey()].sticky, other.content
	c.settings = keeping(keeper.settings, other.settings, sticky["appSettingNames"])
	c.connections = keeping(keeper.connections, other.connections, sticky["connectionStringNames"])
	return c
}

func keeping[V any](own, other map[string]V, stickyNames any) map[string]V {
	names, _ := stickyNames.([]any)
	sticky := func(name string) bool {
		return slices.Contains(names, any(name)) || strings.HasSuffix(name, "_EXTENSION_VERSION")
	}
	result := maps.Clone(other)
	maps.DeleteFunc(result, func(name string, _ V) bool { return sticky(name) })
	for name, value := range own {
		if sticky(name) {
			result[name] = value
		}
	}
	return result
}

func (s *Sim) swapTarget(r *request, st *site) *site {
	var body struct{ TargetSlot string }
	_ = json.Unmarshal(r.body, &body) // without one it is production
	if other := s.sites[st.parentKey()+"/slots/"+strings.ToLower(body.TargetSlot)]; other != nil {
		return other
	}
	return s.sites[st.parentKey()]
}

// previewSwap shows only on the destination, which is all that was recorded.
func (s *Sim) previewSwap(r *request, st *site) reply {
	st.previewing = s.swapTarget(r, st)
	st.previewing.properties()["targetSwapSlot"], st.modified = st.slotName(), r.now
	return reply{status: http.StatusOK, header: st.etag(st.content)}
}

func (s *Sim) cancelPreview(r *request, st *site) reply {
	if st.previewing != nil {
		st.previewing.properties()["targetSwapSlot"], st.previewing, st.modified = nil, nil, r.now
	}
	return reply{status: http.StatusOK}
}

// beginSwap locks both slots for the OperationTime. Nothing is known to show that in a read.
func (s *Sim) beginSwap(r *request, st *site) reply {
	other := s.swapTarget(r, st)
	st.swapWith, other.swapWith = other, st
	st.swapEnds, other.swapEnds = r.now.Add(s.opts.OperationTime), r.now.Add(s.opts.OperationTime)
	st.swapSource = true
	return reply{status: http.StatusAccepted, header: st.etag(st.content)}
}

// finishSwap gives the destination the source's ETag, which may be older than its own was.
func (s *Sim) finishSwap(source *site) {
	destination, ended := source.swapWith, source.swapEnds
	if !source.swapSource {
		source, destination = destination, source
	}
	source.content, destination.content = s.swapped(source, destination), s.swapped(destination, source)
	source.modified = ended
	for _, st := range []*site{source, destination} {
		st.swapWith, st.swapSource, st.previewing, st.past = nil, false, nil, nil
		st.properties()["targetSwapSlot"], st.properties()["slotSwapStatus"] = nil, object{
			"timestampUtc": ended.UTC().Format("2006-01-02T15:04:05.9999999Z"), "sourceSlotName": source.slotName(), "destinationSlotName": destination.slotName()}
		st.processes = append(st.processes, process{fate: s.fateOf(st), replaces: ended, ready: ended})
	}
}
