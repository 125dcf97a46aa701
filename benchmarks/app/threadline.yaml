default_model: generic.instant
generic:
  base_url: ${BENCHMARK_PROVIDER_URL}
  api_key: none
providers:
  embedder:
    base_url: ${BENCHMARK_EMBEDDER_URL:}
memory:
  embedding_model: ${BENCHMARK_EMBEDDING_MODEL:}
