"""Fine-tunes a model on a tokenmill dataset with the Trainer of transformers.

    tokenmill build chats.jsonl --chat --tokenizer MODEL --pack 1024 -o chats
    python examples/finetune.py chats MODEL

It prints the validation loss before and after, and saves the model with the dataset's tokenizer.
"""

import argparse
import sys

from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

from tokenmill import open_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset", help="a folder or USER/REPO, built with --pack")
    parser.add_argument("model", help="a folder, or a model on the Hub")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--learning-rate", type=float, default=5e-5)
    parser.add_argument("--output", default="finetuned")
    args = parser.parse_args()

    dataset = open_dataset(args.dataset)
    tokenizer = dataset.tokenizer()
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")
    if tokenizer.vocab_size > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(tokenizer.vocab_size)
    # With a cache, transformers would let the documents of a row attend to each other.
    model.config.use_cache = False

    trainer = Trainer(
        model,
        TrainingArguments(
            args.output,
            max_steps=args.steps,
            per_device_train_batch_size=args.batch_size,
            per_device_eval_batch_size=args.batch_size,
            learning_rate=args.learning_rate,
            save_strategy="no",
            report_to="none",
            disable_tqdm=not sys.stderr.isatty(),
        ),
        train_dataset=dataset.examples(split="train"),
        eval_dataset=dataset.examples(split="valid"),
    )
    print(f"validation loss before: {trainer.evaluate()['eval_loss']:.4f}")
    trainer.train()
    print(f"validation loss after: {trainer.evaluate()['eval_loss']:.4f}")

    model.config.use_cache = True
    # The model has learned to end an answer with the template's stop token.
    chats = [corpus.chat for corpus in dataset.manifest.corpora.values() if corpus.chat]
    if stops := [tokenizer.encode(token)[0] for chat in chats for token in chat.stop_tokens]:
        model.generation_config.eos_token_id = sorted(set(stops))
    trainer.save_model()
    tokenizer.save(args.output)


if __name__ == "__main__":
    main()
