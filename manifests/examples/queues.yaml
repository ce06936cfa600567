# Two teams under one limit. vision gets twice speech's share of whatever neither is guaranteed.
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: research
spec:
  limit: {nvidia.com/gpu: 64}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: vision
spec:
  parent: research
  weight: 2
  guaranteed: {nvidia.com/gpu: 16}
  namespaces: [vision, vision-dev]
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata:
  name: speech  # with no list here or above, it serves the namespace speech
spec:
  parent: research
  guaranteed: {nvidia.com/gpu: 8}
