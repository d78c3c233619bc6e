- id: spmdcheck-gate
  name: spmdcheck gate
  description: Refuses a commit with a wrong sharding rule. spmdcheck must be on the PATH.
  entry: spmdcheck gate
  language: system
  files: \.rules$
  # It uses every core by itself.
  require_serial: true
