- id: heldout
  name: heldout
  description: Find data leakage in machine learning scripts and notebooks.
  entry: heldout check --force-exclude
  language: python
  types_or: [python, jupyter, yaml, toml, json, shell, makefile]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
- id: heldout-data
  name: heldout data
  description: Compare the training data with the test data of each pair in the `data` setting.
  entry: heldout data
  language: python
  additional_dependencies: [charset-normalizer>=3.4.4, numpy>=2.3.2, pillow>=12, pyarrow>=22]
  pass_filenames: false
  always_run: true # data files are often ignored by git, so no staged file shows that they changed
  minimum_pre_commit_version: "2.9.2"
