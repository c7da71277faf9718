"""The processes that `chat.py` runs.

python bench/chat_probes.py write CORPUS COUNT FILE
python bench/chat_probes.py trl FILE TOKENIZER ROW FOLDER
"""

import json
import random
import sys

EOT = "<|endoftext|>"


def write(corpus: str, count: str, path: str) -> None:
    """Conversations of one to three exchanges and about a kilobyte, cut from the corpus."""
    with open(corpus, encoding="utf-8") as file:
        text = file.read(50_000_000).replace(EOT, " ")
    rng = random.Random(0)

    def message(role: str, longest: int) -> dict[str, str]:
        start = rng.randrange(len(text) - longest)
        return {"role": role, "content": text[start : start + rng.randint(20, longest)].strip()}

    with open(path, "w", encoding="utf-8") as file:
        for _ in range(int(count)):
            turns = [("user", 240), ("assistant", 580)] * rng.randint(1, 3)
            row = {"messages": [message(*turn) for turn in turns]}
            file.write(json.dumps(row, ensure_ascii=False) + "\n")


def trl(path: str, tokenizer_folder: str, row: str, folder: str) -> None:
    """`SFTTrainer` prepares its dataset as it is made. The model is tiny, and is not trained."""
    from datasets import load_dataset
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM
    from trl import SFTConfig, SFTTrainer

    tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes))
    rows = load_dataset("json", data_files=path, split="train", cache_dir=folder)
    settings = SFTConfig(
        folder, packing=True, max_length=int(row), assistant_only_loss=True, use_cpu=True
    )
    trainer = SFTTrainer(model, settings, train_dataset=rows, processing_class=tokenizer)
    assert len(trainer.train_dataset)


if __name__ == "__main__":
    {"write": write, "trl": trl}[sys.argv[1]](*sys.argv[2:])
