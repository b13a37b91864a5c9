package kubetest

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

//go:embed app.sh
var appScript []byte

// An Image is made from files on this machine, since the node has no way out to a registry.
type Image struct {
	Names, Command, Env []string
	// Layer is a tar archive.
	Layer []byte
	// Archive, in place of the rest, is a whole image.
	Archive []byte
}

// busyboxImages returns the sandbox, an init container "init:1", and app.sh as "v1:1" and as a stand-in for the test chart's.
func busyboxImages(t *testing.T) []Image {
	busybox := Require(t, "busybox")
	passes := []byte("#!/bin/sh\nexit 0\n")
	files := map[string][]byte{"bin/busybox": must(os.ReadFile(busybox)), "bin/app": appScript, "www/index.html": []byte("ok"),
		"bin/bash": passes, "bin/rabbitmq-diagnostics": passes}
	layer := archive(files, strings.Fields("sh env grep httpd sleep true false"))
	return []Image{{Names: []string{"pause:1"}, Command: []string{"sleep", "infinity"}, Layer: layer}, {Names: []string{"init:1"}, Command: []string{"true"}, Layer: layer},
		{Names: []string{"v1:1", "bitnami/rabbitmq:1"}, Command: []string{"app"}, Layer: layer}}
}

// RabbitMQ returns the real one, as "rabbitmq:3", and skips the test unless AMEND_RABBITMQ_ROOT names a folder of its unpacked packages.
func RabbitMQ(t *testing.T) Image {
	root := os.Getenv("AMEND_RABBITMQ_ROOT")
	if root == "" {
		t.Skip("AMEND_RABBITMQ_ROOT does not name a folder that has RabbitMQ unpacked")
	}
	return Image{Names: []string{"rabbitmq:3"}, Command: []string{"rabbitmq-server"}, Env: []string{"HOME=/tmp", "RABBITMQ_NODENAME=rabbit@localhost", "LANG=C.UTF-8"},
		Layer: must(exec.CommandContext(t.Context(), "tar", "--create", "--directory="+root, "--owner=0", "--group=0", ".").Output())}
}

// archive returns the image as docker save would.
func (i Image) archive() []byte {
	if i.Archive != nil {
		return i.Archive
	}
	env := append([]string{"PATH=/usr/lib/rabbitmq/bin:/usr/bin:/bin"}, i.Env...)
	return archive(map[string][]byte{"layer.tar": i.Layer,
		"manifest.json": fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":%s,"Layers":["layer.tar"]}]`, must(json.Marshal(i.Names))),
		"config.json": fmt.Appendf(nil, `{"architecture":%q,"os":"linux","config":{"Cmd":%s,"Env":%s},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
			runtime.GOARCH, must(json.Marshal(i.Command)), must(json.Marshal(env)), sha256.Sum256(i.Layer))}, nil)
}

// archive returns a tar archive of files, with a link to busybox for each applet.
func archive(files map[string][]byte, applets []string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out) // a buffer takes every write
	for name, data := range files {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(data))})
		_, _ = w.Write(data)
	}
	for _, applet := range applets {
		_ = w.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"})
	}
	_ = w.Close()
	return out.Bytes()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
