version: 1
number: 2
name: discovery
purpose: Remove what no output needs, and find what no other stage names.
instruction: >-
  Ask what this code does that its outputs do not need, then look for any gain that the other stages
  (algebra, types, fusion, memory access, descriptors, persistence, device tuning, autotuning) do not name.
  Start from the launch that takes longest and from its distance to the roofline. Typical finds: a launch
  whose result is never read, a fill of a buffer that is then wholly overwritten, a copy that strides would
  avoid, a host synchronisation, an operation that is an identity here, tiles that a mask rules out
  entirely, terms that depend on weights alone, or a different division of the work among programs. Make the
  one change that you expect to gain most, and say why it is right for every input.
topics: [waste, portability]
source_rules:
  - drop_dead_launches
  - drop_needless_fills
  - drop_needless_copies
  - read_through_strides
  - drop_synchronisations
  - relax_atomics
graph_rules: [drop_identities, cache_weight_terms]
