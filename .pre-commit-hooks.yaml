- id: xeforge-lint
  name: xeforge lint
  description: Finds what in Triton code would fail on an Intel GPU.
  entry: xeforge lint
  language: python
  types: [python]
