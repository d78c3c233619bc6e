"""Tiny configs, and the switches that are varied. Both go by the names of a config's fields."""

import copy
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
    r"n_group|topk_group|n_shared_experts|first_k_dense_replace|num_dense_layers|mamba_expand|[HL]_cycles": 1,
    r"num_mtp_layers|num_nextn_predict_layers|num_kv_shared_layers": 0,
    r"sliding_window(_size)?|.*chunk_size|(block|index_block|index_pool)_size|index_topk|indexer_budget": 4,
    r"block_multiple_of|make_ngram_vocab_size_divisible_by|index_(compression|num_.*_tokens|topk_blocks)": 2,
    r"(original_)?max_position_embeddings|n_positions|n_ctx": 64,
    r".*dropout|.*_pdrop|.*jitter_noise": 0.0,
    r"use_cache|use_mamba_kernels": False,
}
_LAYER_COUNTS = ("num_hidden_layers", "n_layer", "num_layers")
# What the names do not tell.
_ROPE = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [1, 1, 2]}
_ENCODER = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
_CHANNELS = dict.fromkeys(("ext_pw_out_channel", "depthwise_separable_out_channel", "nemo_conv_channels"), 8)
_LATENT = {"num_attention_heads": 4, "num_key_value_heads": 4, "q_lora_rank": 6, "kv_lora_rank": 6, "v_head_dim": _HEAD}
_OWN: dict[str, Settings] = {
    "cohere_compass_text": {"rope_parameters": {"full_attention": _ROPE}},
    "dots3_note_text": {f"swa_{name}": value for name, value in _LATENT.items()}
    | {"head_dim": 12, "swa_head_dim": 12, "swa_qk_nope_head_dim": _HEAD},
    "gemma4_text": {
        "global_head_dim": _HEAD,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": 8,
        "enable_moe_block": True,
    },
    "gemma4_unified_text": {"global_head_dim": _HEAD},
    "kolibri1_1": {"kv_source_layers": [0, 1], "head_dim": 16, "index_head_dim": 16, "index_num_heads": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "phi4_multimodal": {
        "vision_config": _ENCODER | {"num_hidden_layers": 1},
        "audio_config": _ENCODER | _CHANNELS | {"num_blocks": 1},
    },
    "qwen4_exp_text": {"indexer_kv_heads": 1, "indexer_compress_ratio": 2}
    | {"indexer_n_heads": 4, "indexer_head_dim": _HEAD, "indexer_budget": 4},
    "zaya": {"num_experts_per_tok": 1},
}
_NEEDED = ("head_dim", "num_experts_per_tok", "n_routed_experts", "n_shared_experts")
"""These may be None by default, though no model can be built that way."""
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
    fields, whole = _fields(model_type), vars(transformers.AutoConfig.for_model(model_type))
    count = next((name for name in _LAYER_COUNTS if name in fields), None)
    if not count:
        return {}
    lists = {name: whole[name] for name in fields if isinstance(whole.get(name), list) and not fields[name]}
    lists = {name: each for name, each in lists.items() if len(each) == whole[count]}
    kept = sorted({each.index(kind) for each in lists.values() for kind in each if isinstance(kind, str)} | {0})
    kept += [1] * (len(kept) == 1)
    return {count: len(kept)} | {name: [each[at] for at in kept] for name, each in lists.items()}


def tiny(model_type: str) -> Settings:
    fields = _fields(model_type)
    if "text_config" in fields:
        return {"text_config": tiny(transformers.CONFIG_MAPPING[model_type].sub_configs["text_config"].model_type)}
    settings: Settings = {"pad_token_id": fields.get("pad_token_id") and PADDING_TOKEN}
    for name, default in fields.items():
        value = next((value for names, value in _TINY.items() if re.fullmatch(names, name)), None)
        if value is not None and (default or name in _NEEDED) and not isinstance(default, str):
            settings[name] = value
    if "kv_lora_rank" in fields:  # Latent attention has a key for each head, and derives its `head_dim`.
        settings["num_key_value_heads"] = 4
        settings |= {"head_dim": _HEAD // 2} if "head_dim" in settings else {}
    elif "num_key_value_heads" in fields:
        settings["num_key_value_heads"] = 2
    return settings | _layers(model_type) | _OWN.get(model_type, {})


def _is_allowed(model_type: str, changes: Settings) -> bool:
    try:
        transformers.AutoConfig.for_model(model_type, **copy.deepcopy(tiny(model_type)) | changes)
    except Exception:
        return False
    return True


def switches(model_type: str) -> list[list[Settings]]:
    """For each, the changes that it can make to the tiny config. The last is that of the heads."""
    settings = {"pad_token_id": None} | _fields(model_type) | tiny(model_type)
    found: list[list[Settings]] = [
        [{name: not value}]
        for name, value in settings.items()
        if isinstance(value, bool) and not re.fullmatch(_NOT_VARIED, name)
    ]
    found.append([{"pad_token_id": PADDING_TOKEN if settings["pad_token_id"] is None else None}])
    found += [[{"q_lora_rank": None if settings["q_lora_rank"] else 6}]] if "q_lora_rank" in settings else []
    found += [[{"vocab_size": VOCABULARY + 1}]] if "vocab_size" in settings else []
    found = [each for each in found if _is_allowed(model_type, each[0])]
    if "num_key_value_heads" not in settings or "kv_lora_rank" in settings:
        return [*found, []]
    even = {"num_attention_heads": 6, "hidden_size": 6 * _HEAD}
    uneven = even | {"num_key_value_heads": 3}
    return [*found, [{"num_key_value_heads": 4}, {"num_key_value_heads": 1}, uneven, even]]
