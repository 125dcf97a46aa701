"""fast-agent's keys: those that Threadline has under another name, and those that it lacks."""

import re

from threadline.config.document import Document, Place
from threadline.config.section import Section
from threadline.config.sections import (
    PROVIDERS,
    AgentConfig,
    ConfigFile,
    McpConfig,
    ProviderConfig,
    Root,
    ServerConfig,
)
from threadline.config.team_keys import MAX_ROUNDS, PATTERN_KEYS

OTHER_PROVIDERS = "aliyun bedrock codexresponses hf metaai moonshot openresponses tensorzero xai zai"
_UNSUPPORTED: dict[type[Section], str] = {
    ConfigFile: "cards commands compaction default_environment environments execution_engine git_aware harness_app "
    "home llm_retries logger otel plugins session_history session_history_window shell_execution skills tui "
    f"auto_sampling mcp_timeline mcp_ui_mode mcp_ui_output_dir {OTHER_PROVIDERS}",
    McpConfig: "client defaults diagnostics targets",
    ProviderConfig: "cache_diagnostics cache_ttl reasoning reasoning_effort service_tier structured_output_mode "
    "task_budget text_verbosity transport use_default_azure_credential vertex_ai web_fetch web_search",
    ServerConfig: "auth connector_id defer_loading description elicitation http_read_timeout_seconds "
    "http_timeout_seconds implementation include_instructions load_on_start management max_missed_pings name "
    "ping_interval_seconds protocol_mode read_transport_sse_timeout_seconds reconnect_on_disconnect sampling",
    Root: "server_uri_alias",
    AgentConfig: "api_key child_timeout_sec commands cwd default function_tools harness_tools "
    "history_merge_target history_source lifecycle_hooks max_display_instances max_parallel mcp_connect "
    "messages prompts resources save_trajectory shell subagent_model subagents tool_hooks tool_input_schema "
    "tool_only trim_tool_history variables",
}
UNSUPPORTED = {section: keys.split() for section, keys in _UNSUPPORTED.items()}
TRANSLATED: dict[type[Section], list[str]] = {
    ConfigFile: ["model_references"],
    ProviderConfig: ["azure_deployment", "cache_mode", "resource_name"],
    ServerConfig: ["access_token"],
}
CARD_KEYS = ["name", "request_params", "tools"]

# In `request_params`. Those that are in none of these go to the model as they are.
_AGENTS_OWN = {
    "max_iterations": "max_iterations",
    "model": "model",
    "structured_schema": "output",
    "systemPrompt": "instruction",
    "system_prompt": "instruction",
    "use_history": "use_history",
}
_RENAMED_PARAMS = {"maxTokens": "max_tokens", "stopSequences": "stop", "stop_sequences": "stop", "topP": "top_p"}
_UNSUPPORTED_PARAMS = (
    "batch_context emit_loop_progress includeContext mcp_metadata metadata modelPreferences sampling_tool_choice "
    "streaming_timeout structured_tool_policy template_vars tool_result_mode"
)
_IGNORED_IN_PATTERNS = "human_input max_iterations servers skills tool_filter use_history"
_KEY_PLACEHOLDER = "<your-api-key-here>"


def translate(config: Document) -> None:
    for name in config.keys(("mcp", "servers")):
        config.move(("mcp", "servers", name, "access_token"), ("mcp", "servers", name, "bearer_token"))
    for namespace in config.keys(("model_references",)):
        for name in config.keys(("model_references", namespace)):
            config.move(("model_references", namespace, name), ("aliases", f"${namespace}.{name}"))
    config.pop(("model_references",))
    for provider in PROVIDERS:
        if config.get((provider, "api_key")) == _KEY_PLACEHOLDER:
            config.pop((provider, "api_key"))
        if config.pop((provider, "cache_mode")) == "off":
            config.put((provider, "cache"), "false")
    config.move(("azure", "azure_deployment"), ("azure", "default_model"))
    if resource := config.pop(("azure", "resource_name")):
        config.put(("azure", "base_url"), f"https://{resource}.openai.azure.com")


def translate_card(config: Document, agent: Place) -> None:
    config.move((*agent, "tools"), (*agent, "tool_filter"))
    request = (*agent, "request_params")
    for key in config.keys(request):
        if key in _AGENTS_OWN:
            config.move((*request, key), (*agent, _AGENTS_OWN[key]))
        elif key in _UNSUPPORTED_PARAMS.split():
            config.ignore((*request, key))
        else:
            config.move((*request, key), (*agent, "params", _RENAMED_PARAMS.get(key, key)))
    if config.get(request):
        raise config.mistake(request, "request_params must be a section, such as {max_tokens: 500}.")
    config.pop(request)


def translate_type(config: Document, agent: Place, kind: str) -> None:
    config.pop((*agent, "type"))
    if kind == "iterative_planner":
        kind = "orchestrator"
        config.put((*agent, "plan_type"), "iterative")
    if kind not in PATTERN_KEYS:
        return
    config.put((*agent, "type"), kind)
    if kind == "chain" and (cumulative := config.get((*agent, "cumulative"))):
        config.put((*agent, "transcript"), cumulative, config.origin((*agent, "cumulative")))
    if kind == "parallel" and not config.get((*agent, "fan_in")):  # There, a model that repeats its input fans in.
        config.put((*agent, "transcript"), "true")
    if config.get(iterations := (*agent, "plan_iterations")) == "-1":
        config.pop(iterations)
        config.put(iterations, str(MAX_ROUNDS))
        config.warn(config.origin(iterations), f"Every plan has a limit, so -1 stands for {MAX_ROUNDS} steps.")
    if "instruction" not in PATTERN_KEYS[kind]:  # No model reads the card's text, which says what it is for.
        config.move((*agent, "instruction"), (*agent, "description"))
    for key in _IGNORED_IN_PATTERNS.split():
        config.ignore((*agent, key))


def assume_its_defaults(config: Document) -> None:
    """What fast-agent's users may leave out and Threadline's must say."""
    config.put(("default_model",), "${FAST_AGENT_MODEL:}")
    models = [config.get(("default_model",)), config.get(("aliases",))]
    models += [config.get(("agents", name, "model")) for name in config.keys(("agents",))]
    if re.search(r"\bgeneric\b", str(models)):
        config.put(("generic", "base_url"), "${GENERIC_BASE_URL:http://localhost:11434/v1}")
