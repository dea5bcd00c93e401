"""Converts the pinned Granite release to an 8-bit GGUF file, a few rows of a tensor at a time.

The input has been verified against `release.SOURCE_FILES`, so this module does not validate it.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from numpy.typing import NDArray

from mcp_kit.host.models.local import release

ARCHITECTURE = gguf.MODEL_ARCH.GRANITE
BFLOAT16_BYTES = 2
CHUNK_ROW_COUNT = 1024
"""A multiple of the head size, because `_interleave_rotary_rows` reorders whole heads."""


@dataclass(frozen=True)
class _Tensor:
    """A tensor of the output, and the offset of its bfloat16 values in the safetensors file."""

    name: str
    shape: tuple[int, ...]
    offset: int

    @property
    def row_count(self) -> int:
        return self.shape[0] if len(self.shape) == 2 else 1

    @property
    def output_type(self) -> gguf.GGMLQuantizationType:
        types = gguf.GGMLQuantizationType
        return types.Q8_0 if len(self.shape) == 2 else types.F32

    @property
    def output_byte_count(self) -> int:
        return self.row_count * gguf.quant_shape_to_byte_shape(self.shape, self.output_type)[-1]


def convert_model(
    source_directory: Path, output_path: Path, report_fraction: Callable[[float], None]
) -> None:
    """Write the GGUF file.

    Args:
        source_directory: The directory that contains `release.SOURCE_FILES`.
        output_path: The file to create or replace.
        report_fraction: Called after each chunk with the fraction of the output that is written.

    Raises:
        OSError: A file cannot be read or written.
    """
    config = json.loads((source_directory / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    weights_path = source_directory / "model.safetensors"
    tensors = list(_list_tensors(weights_path, config["num_hidden_layers"]))
    writer = gguf.GGUFWriter(output_path, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    _add_hyperparameters(writer, config, head_size)
    _add_tokenizer(writer, config, source_directory)
    for tensor in tensors:
        writer.add_tensor_info(
            tensor.name,
            tensor.shape,
            np.dtype(np.float32),
            tensor.output_byte_count,
            tensor.output_type,
        )
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
    finally:
        writer.close()
    # `GGUFWriter.write_tensor_data` takes a whole tensor, and the largest has 411 MB as float32.
    total_byte_count = sum(tensor.output_byte_count for tensor in tensors)
    written_byte_count = 0
    with output_path.open("ab") as output_file:
        for tensor in tensors:
            writer.write_padding(output_file, output_file.tell())
            for rows in _read_chunks(weights_path, tensor):
                if tensor.name.endswith(("attn_q.weight", "attn_k.weight")):
                    rows = _interleave_rotary_rows(rows, head_size)
                chunk = gguf.quantize(rows, tensor.output_type).tobytes()
                written_byte_count += output_file.write(chunk)
                report_fraction(written_byte_count / total_byte_count)


def _list_tensors(weights_path: Path, layer_count: int) -> Iterator[_Tensor]:
    name_map = gguf.get_tensor_name_map(ARCHITECTURE, layer_count)
    with SafetensorsLocal(weights_path) as source_tensors:
        for source_name, source in source_tensors.items():
            tensor = _Tensor(source_name, tuple(source.shape), source.data_range.offset)
            for part in _split_feed_forward(tensor):
                name = name_map.get_name(part.name, try_suffixes=(".weight",))
                assert name, part.name
                yield replace(part, name=name)


def _split_feed_forward(tensor: _Tensor) -> list[_Tensor]:
    """Convert a feed-forward tensor to Llama's layout, with separate gate and up matrices."""
    prefix, _, suffix = tensor.name.partition("shared_mlp.")
    if suffix == "output_linear.weight":
        return [replace(tensor, name=f"{prefix}mlp.down_proj.weight")]
    if suffix != "input_linear.weight":
        return [tensor]
    shape = (tensor.shape[0] // 2, tensor.shape[1])
    up_offset = tensor.offset + shape[0] * shape[1] * BFLOAT16_BYTES
    return [
        _Tensor(f"{prefix}mlp.gate_proj.weight", shape, tensor.offset),
        _Tensor(f"{prefix}mlp.up_proj.weight", shape, up_offset),
    ]


def _read_chunks(weights_path: Path, tensor: _Tensor) -> Iterator[NDArray[np.float32]]:
    column_count = tensor.shape[-1]
    with weights_path.open("rb") as weights_file:
        weights_file.seek(tensor.offset)
        for first_row in range(0, tensor.row_count, CHUNK_ROW_COUNT):
            row_count = min(CHUNK_ROW_COUNT, tensor.row_count - first_row)
            chunk = weights_file.read(row_count * column_count * BFLOAT16_BYTES)
            # A bfloat16 is the upper half of a float32.
            bits = np.frombuffer(chunk, "<u2").astype(np.uint32) << 16
            yield bits.view(np.float32).reshape(row_count, column_count)


def _interleave_rotary_rows(rows: NDArray[np.float32], head_size: int) -> NDArray[np.float32]:
    """Interleave the two halves of each head: llama.cpp rotates pairs of adjacent dimensions."""
    halves = rows.reshape(-1, 2, head_size // 2, rows.shape[-1])
    return halves.swapaxes(1, 2).reshape(rows.shape)


def _add_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any], head_size: int) -> None:
    writer.add_name(release.MODEL_NAME)
    writer.add_license(release.LICENSE.lower())
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], source_directory: Path) -> None:
    tokenizer = json.loads((source_directory / "tokenizer.json").read_bytes())
    token_ids = tokenizer["model"]["vocab"]
    token_types = [gguf.TokenType.NORMAL] * len(token_ids)
    for token in tokenizer["added_tokens"]:
        is_control = token["special"] or token["content"].startswith("<|")
        token_types[token["id"]] = (
            gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED
        )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(sorted(token_ids, key=token_ids.get))
    writer.add_token_types(token_types)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((source_directory / "chat_template.jinja").read_text("utf-8"))
