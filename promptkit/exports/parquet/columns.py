"""The tables of the agent-history schema, version 5, and two more.

Names, order and types are those of `agent-history.schema.json` in habemus-papadum/pdum_agent_tools
(commit a2fbf5aa2fef6ea711d04f0179c8b3792501c299, MIT licence). A column with no type is a string.
"""

VERSION = 5

_SOURCE = " source_id source origin"
_TABLES = {
    "coverage": """
        thread_id in_window:bool in_catalogue:bool in_projection:bool rollout_format rollout_lines:int
        turn_contexts:int usage_records:int token_counts:int projection_turns:int projection_items:int
        rollout_item_completed:int response_items:int compactions:int unknown_line_types:int
        marker_lines:int""" + _SOURCE,
    "fork_edges": """
        parent_thread_id child_thread_id kind evidence ambiguous:bool inherited_records:int
        fork_point_ts:time child_started_at:time""" + _SOURCE,
    "ingest_ledger": """
        source_id unit_id path bytes:long mtime:time fingerprint status thread_ids first_seen_at:time
        last_seen_at:time last_ingested_at:time run_id""",
    "ingest_runs": """
        run_id source_id source phase started_at:time seconds:double rows:long detail""",
    "item_blobs": "thread_id turn_id item_id item_json" + _SOURCE,
    "items": """
        thread_id turn_id item_id uuid rollout_ordinal:long item_type created_at:time started_at:time
        completed_at:time duration_ms:long status command command_program command_action cwd process_id
        exec_source exit_code:int exec_duration_ms:long output_bytes:long output_truncated:bool server
        tool mcp_error:bool n_parts:int added_lines:int deleted_lines:int paths text text_len:int
        has_mermaid:bool image_count:int agent_kind agent_thread_id agent_path
        item_json_bytes:int""" + _SOURCE,
    "logs": "ts:time level target thread_id process_uuid body" + _SOURCE,
    "meta": "key value",
    "provenance": """
        source_id host_id hostname os_user platform agent root agent_versions window_cutoff:time
        schema_version:int ingester_version ingested_at:time run_id""",
    "response_items": """
        thread_id turn_id ts:time create_time:time rollout_ordinal:long item_type role name call_id
        text_len:int""" + _SOURCE,
    "responses": """
        thread_id turn_id root_turn_id session_id response_id ts:time rollout_ordinal:long model
        input_tokens:long cached_input_tokens:long cache_write_input_tokens:long
        cache_write_1h_input_tokens:long output_tokens:long reasoning_output_tokens:long
        wasted_output_tokens:long total_tokens:long turn_input_tokens:long turn_cached_input_tokens:long
        turn_output_tokens:long turn_total_tokens:long thread_input_tokens:long
        thread_cached_input_tokens:long thread_output_tokens:long thread_total_tokens:long""" + _SOURCE,
    "rollout_events": "thread_id turn_id ts:time rollout_ordinal:long event_type detail" + _SOURCE,
    "spawn_edges": "parent_thread_id child_thread_id status" + _SOURCE,
    "thread_links": "thread_id kind target_thread_id ordinal:int records:int ts:time detail" + _SOURCE,
    "threads": """
        thread_id session_id forked_from_id parent_thread_id lineage_id lineage_depth:int created_at:time
        updated_at:time source_kind thread_source originator cli_version model_provider cwd git_branch
        git_origin git_sha repo title preview_len:int model reasoning_effort archived:bool history_mode
        tokens_used:long agent_nickname agent_role agent_path rollout_path rollout_bytes:long
        rollout_format in_window:bool""" + _SOURCE,
    "token_counts": """
        thread_id turn_id ts:time rollout_ordinal:long total_input_tokens:long
        total_cached_input_tokens:long total_cache_write_input_tokens:long total_output_tokens:long
        total_reasoning_output_tokens:long total_tokens:long last_input_tokens:long
        last_cached_input_tokens:long last_cache_write_input_tokens:long last_output_tokens:long
        last_reasoning_output_tokens:long last_total_tokens:long model_context_window:long limit_id
        plan_type primary_used_percent:double primary_window_minutes:long primary_resets_at:time
        secondary_used_percent:double secondary_window_minutes:long secondary_resets_at:time
        credits_balance:double credits_unlimited:bool rate_limit_reached_type""" + _SOURCE,
    "turns": """
        thread_id turn_id root_turn_id rollout_ordinal:long status error_message error_kind
        started_at:time completed_at:time duration_ms:long time_to_first_token_ms:long model
        reasoning_effort cwd approval_policy sandbox_type personality collaboration_mode
        model_context_window:long""" + _SOURCE,
    # These two are promptkit's own.
    "ledger": """
        thread_id thread_key role kind label location tool call_id first_request:int requests:int tokens:long
        carried:long cost_usd:dollars thread_requests:int run_id""" + _SOURCE,
    "cache_losses": """
        thread_id thread_key request:int response_id ts:time model cause evidence lost_tokens:long
        lost_usd:dollars thread_requests:int run_id""" + _SOURCE,
}  # fmt: skip


def _column(written: str) -> tuple[str, str]:
    name, _, kind = written.partition(":")
    return name, kind or "string"


COLUMNS = {table: dict(map(_column, columns.split())) for table, columns in _TABLES.items()}
"""Each table's column types by column name, in order."""
