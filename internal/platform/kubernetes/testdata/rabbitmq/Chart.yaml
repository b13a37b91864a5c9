apiVersion: v2
name: rabbitmq
version: 1.0.0
description: A test chart that ignores a probe command in its values, as some published ones do.
