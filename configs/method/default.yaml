# The default method, by name, to set beside others in `imfl compare`. docs/concepts/method.md explains it.
data:
  train_on: all
  targets: null
acquisition:
  strategy: null
  warm_start: 0
  audit: null
