"""Trains a small transformer on a tokenmill dataset. Run it again, and it resumes.

python examples/train.py demo
torchrun --nproc-per-node 2 examples/train.py demo
"""

import argparse
import math
import os
from itertools import islice
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from tokenmill import Batches, open_dataset

BATCH_SIZE, CONTEXT_LENGTH = 16, 64  # the batch is shared among the ranks
WIDTH, HEADS, LAYERS = 128, 4, 2
LEARNING_RATE, WARMUP_STEPS = 3e-3, 30
REPORT_STEPS, VALID_STEPS = 100, 20


class Transformer(nn.Module):
    def __init__(self, vocab_size: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab_size, WIDTH)
        self.places = nn.Embedding(CONTEXT_LENGTH, WIDTH)
        for table in (self.tokens, self.places):
            nn.init.normal_(table.weight, std=0.02)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, 0, batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, ids: Tensor) -> Tensor:
        """The logits of each next token."""
        mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1], ids.device)
        hidden = self.tokens(ids) + self.places.weight[: ids.shape[1]]
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        return self.norm(hidden) @ self.tokens.weight.T


@torch.no_grad()
def evaluate(model: Transformer, valid: Batches, token_bytes: Tensor) -> str:
    """Bits per byte, unlike the loss, can be compared between tokenizers."""
    losses, lengths = [], []
    for x, y in islice(valid, VALID_STEPS):
        losses.append(cross_entropy(model(x).flatten(0, 1), y.flatten(), reduction="none"))
        lengths.append(token_bytes[y.flatten()])  # 0 for a special token
    loss, length = torch.cat(losses), torch.cat(lengths)
    bits_per_byte = loss[length > 0].sum() / math.log(2) / length.sum()
    return f"valid loss {loss.mean():.4f}  bits per byte {bits_per_byte:.4f}"


@torch.no_grad()
def sample(model: Transformer, ids: list[int], device: str) -> list[int]:
    for _ in range(100):
        logits = model(torch.tensor([ids[-CONTEXT_LENGTH:]], device=device))[0, -1]
        ids.append(int(torch.multinomial((logits / 0.8).softmax(0), 1)))
    return ids


def main(args: argparse.Namespace) -> None:
    rank, world_size = int(os.getenv("RANK", 0)), int(os.getenv("WORLD_SIZE", 1))
    if BATCH_SIZE % world_size:
        raise SystemExit(f"{world_size} ranks cannot share a batch of {BATCH_SIZE} evenly")
    device = f"cuda:{os.getenv('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    dataset = open_dataset(args.dataset)
    tokenizer = dataset.tokenizer(args.name)
    token_bytes = torch.tensor(tokenizer.token_bytes, device=device)
    common = {"context_length": CONTEXT_LENGTH, "device": device}
    shared = {"batch_size": BATCH_SIZE // world_size, "rank": rank, "world_size": world_size}
    train = Batches(dataset, args.name, "train", **shared, **common)
    valid = Batches(dataset, args.name, "valid", batch_size=BATCH_SIZE, **common)

    torch.manual_seed(0)
    model = parallel = Transformer(tokenizer.vocab_size).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95))
    done = 0
    if args.checkpoint.exists():  # of the data, only the step's number is needed
        vocab, done, weights, moments = torch.load(args.checkpoint, device, weights_only=True)
        if vocab != tokenizer.vocab:
            raise SystemExit(f"{args.checkpoint} has another tokenizer; name a new --checkpoint")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    if world_size > 1:
        dist.init_process_group("gloo" if device == "cpu" else "nccl")
        parallel = nn.parallel.DistributedDataParallel(model)

    for step in range(done, args.steps):
        x, y = train[step]
        loss = cross_entropy(parallel(x).flatten(0, 1), y.flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min((step + 1) / WARMUP_STEPS, 1)
        optimizer.step()
        done = step + 1
        if rank == 0 and (done % REPORT_STEPS == 0 or done == args.steps):
            partial = args.checkpoint.with_suffix(".partial")
            torch.save((tokenizer.vocab, done, model.state_dict(), optimizer.state_dict()), partial)
            partial.replace(args.checkpoint)
            figures = evaluate(model, valid, token_bytes)
            print(f"step {done}  train loss {loss.item():.4f}  {figures}", flush=True)

    if rank == 0:
        opening = dataset.array(args.name, "valid")[0][:8].tolist()
        print("sample:", tokenizer.decode(sample(model, opening, device)), sep="\n")
    if world_size > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="a built folder, or USER/REPO")
    parser.add_argument("name", nargs="?", help="the corpus, if there are several")
    parser.add_argument("--steps", type=int, default=400, help="in all (default: 400)")
    parser.add_argument("--checkpoint", type=Path, default="transformer.pt", help="to resume from")
    main(parser.parse_args())
