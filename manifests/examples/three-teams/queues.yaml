# The queues of the example in docs/queues.md. Each leaf serves the namespace of its name.
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: research}
spec: {}  # its guarantee is the sum of its children's
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  parent: research
  guaranteed: {nvidia.com/gpu: 8}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  parent: research
  guaranteed: {nvidia.com/gpu: 8}
---
apiVersion: berth.dev/v1alpha1
kind: Queue
metadata: {name: product}
spec:
  guaranteed: {nvidia.com/gpu: 16}
  limit: {nvidia.com/gpu: 24}
