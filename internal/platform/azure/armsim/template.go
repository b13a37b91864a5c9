package armsim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A Container is a view of one container or init container.
type Container struct {
	Name   string            `json:"name"`
	Image  string            `json:"image"`
	Env    []EnvVar          `json:"env"`
	Probes []json.RawMessage `json:"probes"`
}

// ProbesClosedPort reports whether its liveness probe is of port 1, on which nothing listens.
func (c Container) ProbesClosedPort() bool {
	for _, raw := range c.Probes {
		var probe struct {
			Type      string
			TCPSocket struct{ Port int }
		}
		if json.Unmarshal(raw, &probe) == nil && probe.Type == "Liveness" && probe.TCPSocket.Port == 1 {
			return true
		}
	}
	return false
}

// An EnvVar is one of a container's variables.
type EnvVar struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	SecretRef string `json:"secretRef"`
}

// Value returns the value of the last variable of that name, or "".
func (c Container) Value(name string) string {
	for _, v := range slices.Backward(c.Env) {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

func allContainers(template object) []object {
	return append(objects(template, "containers"), objects(template, "initContainers")...)
}

func view(template object) []Container {
	var containers []Container
	_ = json.Unmarshal(encode(allContainers(template)), &containers) // a field of another type is left empty
	return containers
}

// normalise rewrites a submitted template as ARM does.
func normalise(template object, job, preview bool) {
	for _, c := range allContainers(template) {
		dropNulls(c)
		if len(objects(c, "env")) == 0 {
			delete(c, "env")
		}
		if preview && c["imageType"] == nil {
			c["imageType"] = "ContainerImage"
		}
		resources := ensure(c, "resources")
		if resources["cpu"] == nil {
			resources["cpu"], resources["memory"] = json.Number("0.5"), "1Gi"
		}
		resources["memory"] = strings.Replace(text(resources, "memory"), ".0Gi", "Gi", 1)
		resources["ephemeralStorage"] = ephemeralStorage(resources["cpu"])
	}
	nullable := []string{"initContainers", "volumes"}
	if !job {
		nullable = append(nullable, "serviceBinds")
		template["revisionSuffix"] = text(template, "revisionSuffix")
		scale := ensure(template, "scale")
		if len(objects(scale, "rules")) == 0 {
			scale["rules"] = nil
		}
		for name, value := range map[string]json.Number{"maxReplicas": "10", "cooldownPeriod": "300", "pollingInterval": "30"} {
			if scale[name] == nil {
				scale[name] = value
			}
		}
	}
	for _, name := range nullable {
		if len(objects(template, name)) == 0 {
			template[name] = nil
		}
	}
}

// sameTemplate reports whether going from a to b needs no new revision.
func sameTemplate(a, b object) bool {
	a, b = clone(a), clone(b)
	for _, template := range []object{a, b} {
		normalise(template, false, true)
		dropNulls(template)
	}
	return bytes.Equal(encode(a), encode(b))
}

func dropNulls(o object) {
	maps.DeleteFunc(o, func(_ string, value any) bool { return value == nil })
	for name := range o {
		for _, child := range append(objects(o, name), at(o, name)) {
			dropNulls(child)
		}
	}
}

func ephemeralStorage(cpu any) string {
	switch cores, _ := strconv.ParseFloat(fmt.Sprint(cpu), 64); {
	case cores <= 0.25:
		return "1Gi"
	case cores <= 0.5:
		return "2Gi"
	case cores <= 1:
		return "4Gi"
	}
	return "8Gi"
}

// refusal returns ARM's answer to properties that it does not take, or nil.
func refusal(properties object) *reply {
	secrets := objects(at(properties, "configuration"), "secrets")
	known := func(name string) bool {
		return name == "" || slices.ContainsFunc(secrets, func(s object) bool { return text(s, "name") == name })
	}
	for _, registry := range objects(at(properties, "configuration"), "registries") {
		if name := text(registry, "passwordSecretRef"); !known(name) {
			return new(failure(http.StatusBadRequest, "ContainerAppRegistriesPasswordSecretRefNotFound", fmt.Sprintf("There is no secret '%s'.", name)))
		}
	}
	for _, c := range allContainers(at(properties, "template")) {
		for _, v := range objects(c, "env") {
			if name := text(v, "secretRef"); !known(name) {
				return new(failure(http.StatusBadRequest, "ContainerAppSecretRefNotFound",
					fmt.Sprintf("Container '%s' refers to the secret '%s', which does not exist.", text(c, "name"), name)))
			}
		}
		for _, probe := range objects(c, "probes") {
			if probe["exec"] != nil || probe["grpc"] != nil {
				return &reply{status: http.StatusBadRequest, body: object{"title": "The request is not valid.", "status": http.StatusBadRequest,
					"errors": object{"$": []string{"A probe has a property that is not supported."}}}}
			}
		}
	}
	return nil
}
