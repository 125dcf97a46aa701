default_model: "${MODEL:generic.qwen3}"
generic:
  base_url: "${MODEL_URL:http://127.0.0.1:8080/v1}"
