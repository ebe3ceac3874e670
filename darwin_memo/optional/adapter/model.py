"""A causal language model with a LoRA adapter: loading, generating and saving."""

import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import peft
import psutil
import torch
import transformers
from huggingface_hub import hf_hub_download

from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.optional.adapter.saved import BaseModel

_MAX_BATCH_TOKENS = 4096
_MAX_BATCH_PROMPTS = 32
# Activations, gradients and the optimizer come on top of the weights.
_MEMORY_HEADROOM = 1.25
_CONTAINER_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_MEMORY_ADVICE = "Free some, or pick a smaller model. The last adapter is as it was."


class Model:
    def __init__(self, name: str, revision: str | None = None) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        has_bfloat16 = self.device.type == "cuda" and torch.cuda.is_bf16_supported()
        dtype = torch.bfloat16 if has_bfloat16 else torch.float32
        with explaining_load_errors(
            f"The model {name}", "Give --model a causal language model: its name on the hub, or its folder."
        ):
            if not Path(name).is_absolute():
                # The hub's cache names the folder after the commit.
                revision = Path(hf_hub_download(name, transformers.CONFIG_NAME, revision=revision)).parent.name
            source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
            config = transformers.AutoConfig.from_pretrained(name, **source)
            with torch.device("meta"):
                outline = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
            _require_memory(name, outline.num_parameters() * dtype.itemsize, self.device)
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **source)
            network, report = transformers.AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype, device_map=self.device, output_loading_info=True, **source
            )
            # transformers makes up what is missing, anew at each load, so no adapter would fit it twice.
            if report["missing_keys"]:
                raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        self.network: Any = network
        end_token = self._tokenizer.eos_token_id
        if end_token is None:
            raise MemoError(f"The model {name} has no token that ends a text, so it cannot end a lesson. Pick another.")
        self.end_token: int = end_token
        self.max_tokens: int = getattr(config.get_text_config(), "max_position_embeddings", None) or 1 << 20
        self.base = BaseModel(name=name, revision=revision, weights=_fingerprint(self.network))
        # A model's own settings may sample, or punish a word that a lesson repeats.
        self.network.generation_config = transformers.GenerationConfig(eos_token_id=end_token, pad_token_id=end_token)

    def add_adapter(self, rank: int) -> None:
        torch.manual_seed(0)
        config = peft.LoraConfig(
            r=rank, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM", revision=self.base.revision
        )
        self.network = peft.get_peft_model(self.network, config).eval()

    def load_adapter(self, folder: Path, *, trainable: bool = False) -> None:
        with explaining_load_errors(
            f"The adapter in {folder}", "Make a new one with `darwin-memo adapter train --fresh`."
        ):
            # Fail here on a file that the folder lacks, since PEFT would look for it on the hub.
            for name in (peft.utils.CONFIG_NAME, peft.utils.SAFETENSORS_WEIGHTS_NAME):
                (folder / name).stat()
            self.network = peft.PeftModel.from_pretrained(self.network, str(folder), is_trainable=trainable).eval()

    def save_adapter(self, folder: Path) -> None:
        self.network.save_pretrained(str(folder), save_embedding_layers=False)
        # safetensors makes its file private, and a model's server often runs as another user.
        shutil.copymode(folder / peft.utils.CONFIG_NAME, folder / peft.utils.SAFETENSORS_WEIGHTS_NAME)

    def prompt_tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, split_special_tokens=True))

    def answer_tokens(self, text: str) -> list[int]:
        return [*self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True), self.end_token]

    def text_of(self, tokens: list[int]) -> str:
        if self.end_token in tokens:
            tokens = tokens[: tokens.index(self.end_token)]
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False)).strip()

    def tensor(self, rows: list[list[int]]) -> torch.Tensor:
        return torch.tensor(rows, device=self.device)

    def generate(self, requests: Sequence[tuple[str, int]], progress: Notify = ignore) -> list[str]:
        """The greedy answer to each request, which is a prompt and the most tokens that its answer may take."""
        answers: dict[int, str] = {}
        limits = [limit for _, limit in requests]
        for batch in batch_by_length(limits, _MAX_BATCH_TOKENS, _MAX_BATCH_PROMPTS):
            progress(f"Generating: {len(answers)} of {len(requests)}")
            prompts = [self.prompt_tokens(requests[index][0]) for index in batch]
            answers.update(zip(batch, self._generate_batch(prompts, limits[batch[-1]]), strict=True))
        return [answers[index] for index in range(len(requests))]

    def _generate_batch(self, prompts: list[list[int]], limit: int) -> list[str]:
        width = max(len(prompt) for prompt in prompts)
        if width >= self.max_tokens:
            raise MemoError(f"That is longer than the {self.max_tokens:,} tokens that the model reads. Shorten it.")
        inputs = []
        masks = []
        for prompt in prompts:
            padding = width - len(prompt)
            inputs.append([self.end_token] * padding + prompt)
            masks.append([0] * padding + [1] * len(prompt))
        outputs = self.network.generate(
            input_ids=self.tensor(inputs),
            attention_mask=self.tensor(masks),
            max_new_tokens=min(limit, self.max_tokens - width),
        )
        return [self.text_of(tokens) for tokens in outputs[:, width:].tolist()]


def batch_by_length(lengths: Sequence[float], max_tokens: int, max_size: int) -> list[list[int]]:
    """The indexes of `lengths`, shortest first, in batches of similar length so that little is padding."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batches and len(batches[-1]) < max_size and (len(batches[-1]) + 1) * lengths[index] <= max_tokens:
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches


@contextmanager
def explaining_load_errors(what: str, advice: str) -> Iterator[None]:
    """Turn any failure to load `what` into a message of one line, with advice."""
    try:
        yield
    except MemoError:
        raise
    except Exception as error:  # The libraries raise their own, the hub's, safetensors' and the system's.
        raise_if_out_of_memory(error)
        message = str(error).strip() or type(error).__name__
        cause = message.splitlines()[0][:300].rstrip(".")
        raise MemoError(f"{what} could not be loaded: {cause}. {advice}") from None


def raise_if_out_of_memory(error: Exception) -> None:
    # On a CPU, PyTorch says so with a plain RuntimeError.
    if isinstance(error, MemoryError) or re.search(r"out of memory|allocate memory|bad_alloc", str(error)):
        raise MemoError(f"The model ran out of memory. {_MEMORY_ADVICE}") from None


def _require_memory(name: str, weight_bytes: int, device: torch.device) -> None:
    """Refuse a model that will not fit, since Linux kills a process that takes too much, without a word."""
    needed = weight_bytes * _MEMORY_HEADROOM
    free = _free_bytes(device)
    if needed > free:
        raise MemoError(
            f"The model {name} needs at least {needed / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB are free ({device.type}). {_MEMORY_ADVICE}"
        )


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0])
    free: int = psutil.virtual_memory().available
    for limit_file in _CONTAINER_LIMIT_FILES:
        with suppress(OSError, ValueError):
            free = min(free, int(limit_file.read_text()) - psutil.Process().memory_info().rss)
    return free


def _fingerprint(network: Any) -> str:
    """A hash of the start of every tensor, at a precision that every device loads."""
    starts = [tensor.detach().flatten()[:16].bfloat16().tolist() for tensor in network.parameters()]
    return hashlib.sha256(repr(starts).encode()).hexdigest()
