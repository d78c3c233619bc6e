"""Tiny configs, and the switches that are varied. Both go by the names of a config's fields."""

import dataclasses
import re
from typing import Any

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

Settings = dict[str, Any]

VOCABULARY = 32
PADDING_TOKEN = 21
_HEAD = 8
# The first pattern that fits a field gives its value. A field that is off by default, as 0 or None, stays off.
_TINY: dict[str, Any] = {
    r"(unpadded_|output_)?vocab_size.*|ngram_vocab_size_base": VOCABULARY,
    r"(bos|eos|eod|sep)_token_id": 2,
    r"hidden_size|n_embd|mamba_d_ssm": 4 * _HEAD,
    r"(swa_|linear_)?num_key(_value)?_heads|o_groups|n_groups|heads_per_ngram|split_ngram_parts": 2,
    r".*(num|n)_(attention_|value_)?heads?": 4,
    r"qk_rope_head_dim|rotary_dim": _HEAD // 2,
    r".*head_dim|query_pre_attn_scalar": _HEAD,
    r"(moe|expert)_(intermediate|ffn_hidden)_size": 8,
    r".*(intermediate|ffn_hidden)_size.*": 12,
    r".*_rank|hc_lowrank|router_hidden_size|hidden_size_per_layer_input|d_rel|rel_extent|.*(_d|ssm)_state.*": 6,
    r"num_experts_per_tok|moe_(top)?k|zero_expert_num|hc_(count|mult|sinkhorn_iters)|altup_num_inputs": 2,
    r"(moe_num|num|num_local|n_routed)_experts": 4,
    r"n_group|topk_group|first_k_dense_replace|num_dense_layers|mamba_expand|[HL]_cycles": 1,
    r"num_mtp_layers|num_nextn_predict_layers|num_kv_shared_layers": 0,
    r"sliding_window(_size)?|.*chunk_size|(block|index_block|index_pool)_size|index_topk|indexer_budget": 4,
    r"block_multiple_of|make_ngram_vocab_size_divisible_by|index_(compression|num_.*_tokens|topk_blocks)": 2,
    r"(original_)?max_position_embeddings|n_positions|n_ctx": 64,
    r".*dropout|.*_pdrop|.*jitter_noise": 0.0,
    r"use_cache|use_mamba_kernels": False,
}
_LAYER_COUNTS = ("num_hidden_layers", "n_layer", "num_layers")
# What the names do not tell.
_OWN: dict[str, Settings] = {}
_NOT_VARIED = r"use_cache|return_dict|is_.*coder|output_.*|use_mamba.*|use_associative_scan|is_moe"


def _fields(model_type: str) -> Settings:
    fields = dataclasses.fields(transformers.CONFIG_MAPPING[model_type])
    return {each.name: each.default for each in fields if each.default is not dataclasses.MISSING}


def plans_of(model_type: str) -> list[str]:
    config = transformers.CONFIG_MAPPING[model_type]
    return [plan for plan in ("tp", "ep") if getattr(config, f"base_model_{plan}_plan", None)]


def model_types() -> list[str]:
    return [each for each in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES if plans_of(each)]


def _layers(model_type: str) -> Settings:
    """As few as have every kind of layer that the whole model has."""
    fields, whole = _fields(model_type), transformers.AutoConfig.for_model(model_type)
    count = next((name for name in _LAYER_COUNTS if name in fields), None)
    if not count:
        return {}
    lists: Settings = {name: getattr(whole, name, None) for name in fields}
    lists = {
        name: each for name, each in lists.items() if isinstance(each, list) and len(each) == getattr(whole, count)
    }
    kept = sorted({each.index(kind) for each in lists.values() for kind in each if isinstance(kind, str)} | {0})
    kept += [1] * (len(kept) == 1)
    return {count: len(kept)} | {name: [each[at] for at in kept] for name, each in lists.items()}


def tiny(model_type: str) -> Settings:
    fields = _fields(model_type)
    settings: Settings = {"pad_token_id": fields.get("pad_token_id") and PADDING_TOKEN}
    for name, default in fields.items():
        value = next((value for names, value in _TINY.items() if re.fullmatch(names, name)), None)
        if value is not None and default and not isinstance(default, str):
            settings[name] = value
    if "kv_lora_rank" in fields:  # Latent attention has a key for each head, and derives its `head_dim`.
        settings["num_key_value_heads"] = 4
        settings |= {"head_dim": _HEAD // 2} if "head_dim" in settings else {}
    elif "num_key_value_heads" in fields:
        settings["num_key_value_heads"] = 2
    return settings | _layers(model_type) | _OWN.get(model_type, {})


def switches(model_type: str) -> list[list[Settings]]:
    """For each, the changes that it can make to the tiny config. The last is that of the heads."""
    settings = _fields(model_type) | tiny(model_type)
    found: list[list[Settings]] = [
        [{name: not value}]
        for name, value in settings.items()
        if isinstance(value, bool) and not re.fullmatch(_NOT_VARIED, name)
    ]
    found.append([{"pad_token_id": PADDING_TOKEN if settings["pad_token_id"] is None else None}])
    found += [[{"q_lora_rank": None if settings["q_lora_rank"] else 6}]] if "q_lora_rank" in settings else []
    found += [[{"vocab_size": VOCABULARY + 1}]] if "vocab_size" in settings else []
    if "num_key_value_heads" not in settings or "kv_lora_rank" in settings:
        return [*found, []]
    uneven = {"num_attention_heads": 6, "num_key_value_heads": 3, "hidden_size": 6 * _HEAD}
    return [*found, [{"num_key_value_heads": 4}, {"num_key_value_heads": 1}, uneven]]
