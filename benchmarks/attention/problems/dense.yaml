version: 1

inputs:
  q: {shape: [BATCH, HEADS, QUERIES, HEAD_SIZE], dtype: float16}
  k: {shape: [BATCH, KV_HEADS, KEYS, HEAD_SIZE], dtype: float16}
  v: {shape: [BATCH, KV_HEADS, KEYS, HEAD_SIZE], dtype: float16}

inits:
  - dim: CAUSAL

default_variant: causal-2k

ci:
  - dims: {BATCH: 1, HEADS: 4, KV_HEADS: 2, QUERIES: 70, KEYS: 99, HEAD_SIZE: 40, CAUSAL: true}
plain-1k:
  - dims: {BATCH: 16, HEADS: 16, KV_HEADS: 16, QUERIES: 1024, KEYS: 1024, HEAD_SIZE: 64, CAUSAL: false}
plain-2k:
  - dims: {BATCH: 8, HEADS: 32, KV_HEADS: 32, QUERIES: 2048, KEYS: 2048, HEAD_SIZE: 64, CAUSAL: false}
plain-4k:
  - dims: {BATCH: 4, HEADS: 32, KV_HEADS: 32, QUERIES: 4096, KEYS: 4096, HEAD_SIZE: 128, CAUSAL: false}
plain-16k:
  - dims: {BATCH: 1, HEADS: 16, KV_HEADS: 16, QUERIES: 16384, KEYS: 16384, HEAD_SIZE: 128, CAUSAL: false}
causal-2k:
  - dims: {BATCH: 8, HEADS: 16, KV_HEADS: 16, QUERIES: 2048, KEYS: 2048, HEAD_SIZE: 64, CAUSAL: true}
causal-8k:
  - dims: {BATCH: 2, HEADS: 16, KV_HEADS: 16, QUERIES: 8192, KEYS: 8192, HEAD_SIZE: 128, CAUSAL: true}
causal-16k:
  - dims: {BATCH: 1, HEADS: 16, KV_HEADS: 16, QUERIES: 16384, KEYS: 16384, HEAD_SIZE: 64, CAUSAL: true}
grouped-4k:
  - dims: {BATCH: 2, HEADS: 32, KV_HEADS: 8, QUERIES: 4096, KEYS: 4096, HEAD_SIZE: 128, CAUSAL: true}
head-32:
  - dims: {BATCH: 8, HEADS: 16, KV_HEADS: 16, QUERIES: 2048, KEYS: 2048, HEAD_SIZE: 32, CAUSAL: false}
head-80:
  - dims: {BATCH: 4, HEADS: 32, KV_HEADS: 32, QUERIES: 2048, KEYS: 2048, HEAD_SIZE: 80, CAUSAL: true}
head-96:
  - dims: {BATCH: 4, HEADS: 16, KV_HEADS: 16, QUERIES: 4096, KEYS: 4096, HEAD_SIZE: 96, CAUSAL: false}
head-256:
  - dims: {BATCH: 2, HEADS: 8, KV_HEADS: 8, QUERIES: 4096, KEYS: 4096, HEAD_SIZE: 256, CAUSAL: true}
ragged:
  - dims: {BATCH: 3, HEADS: 12, KV_HEADS: 12, QUERIES: 3001, KEYS: 3001, HEAD_SIZE: 64, CAUSAL: true}
cross:
  - dims: {BATCH: 4, HEADS: 16, KV_HEADS: 16, QUERIES: 1024, KEYS: 7777, HEAD_SIZE: 64, CAUSAL: false}
skinny:
  - dims: {BATCH: 1, HEADS: 2, KV_HEADS: 2, QUERIES: 8192, KEYS: 8192, HEAD_SIZE: 64, CAUSAL: false}
decode:
  - dims: {BATCH: 4, HEADS: 32, KV_HEADS: 8, QUERIES: 1, KEYS: 16384, HEAD_SIZE: 128, CAUSAL: false}
