#!/bin/sh
# The test image's program. It serves HTTP on port 80, unless the value of any variable says otherwise.
[ -z "$SHOWN" ] || echo "running with $SHOWN"
if env | grep -q '=crash$'; then
  echo "fatal: cannot start with this setting"
  exit 1
fi
if env | grep -q '=errors$'; then echo 'error_ratio 0.5'; else echo 'error_ratio 0'; fi >/www/metrics.txt
env | grep -q '=never-ready$' || httpd -p 80 -h /www
exec sleep infinity
