default_model: generic.instant
generic:
  base_url: ${BENCHMARK_PROVIDER_URL}
  api_key: none
