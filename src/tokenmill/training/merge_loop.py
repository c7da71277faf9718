"""The kernel's merge loop, kept to the memory cap."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tokenmill import _kernel
from tokenmill.errors import InputError, TokenmillError
from tokenmill.runtime.resources import Runtime
from tokenmill.training.settings import TrainOptions
from tokenmill.training.word_counts import WordCounts
from tokenmill.units import format_size

# Bytes of memory for each byte of the new tokens: to make and save them, and also to verify them.
SAVING_BYTES, VERIFYING_BYTES = 3, 13
# For each byte of distinct pre-tokens: the least that the merge loop needs, and as much as it needs
# on random text.
_LEAST_BYTES, _SAFE_BYTES = 6, 32


class MergeColumns(NamedTuple):
    """The merges, as columns."""

    lefts: list[int]
    rights: list[int]
    counts: list[int]  # when each was chosen
    savings: list[int]  # in tokens of the training text


class MergeLoop(NamedTuple):
    training: TrainOptions
    runtime: Runtime
    label: str = "merge"
    memory_per_token_byte: int = SAVING_BYTES

    def from_bytes(self, counts: WordCounts) -> MergeColumns:
        try:
            if counts.size * _LEAST_BYTES > self.runtime.budget:
                raise _kernel.OverBudget
            word_lists = [path.read_bytes() for path in counts.paths]
            return self.run(word_lists, self.training.merge_count)
        except _kernel.OverBudget:
            raise self._does_not_fit(counts) from None

    def run(
        self,
        word_lists: Sequence[bytes],
        merge_count: int,
        *,
        symbol_bytes: int = 1,
        tokens: Sequence[bytes] = (),
        allows: Callable[[bytes], bool] | None = None,
    ) -> MergeColumns:
        """Raises the kernel's OverBudget. The keywords are the kernel's."""
        training, runtime, shown = self.training, self.runtime, 0
        most_token_bytes = runtime.budget // self.memory_per_token_byte
        with runtime.reporter.stage(self.label, merge_count, "merges") as advance:

            def show(done: int) -> None:
                nonlocal shown
                advance(done - shown)
                shown = done

            try:
                found = _kernel.train(
                    word_lists,
                    merges=merge_count,
                    ties=_kernel.Ties[training.convention.ties.replace(" ", "_")],
                    byte_order=list(training.convention.byte_order),
                    min_frequency=training.min_frequency,
                    longest_token=training.longest_token,
                    memory=max(runtime.budget - sum(map(len, word_lists)), 0),
                    on_progress=show,
                    most_token_bytes=most_token_bytes,
                    symbol_bytes=symbol_bytes,
                    tokens=tokens,
                    allows=allows,
                    threads=runtime.workers,
                )
            except OverflowError:
                raise InputError("the counts add up to more than 64 bits hold") from None
            except _kernel.TokensOverBudget:
                fitting = max(min(most_token_bytes // merge_count, 256), 2)
                raise TokenmillError(
                    f"the tokenizer does not fit in {format_size(runtime.max_memory)}: its tokens "
                    f"grow so long that they hold over {format_size(most_token_bytes)}; give "
                    f"--max-token-length {fitting}, or raise --max-memory"
                ) from None
        return MergeColumns(*found)

    def _does_not_fit(self, counts: WordCounts) -> TokenmillError:
        """Names the mildest settings under which the merge loop would fit."""
        symbols = counts.symbols_by_count()
        room = min(self.runtime.budget // _SAFE_BYTES, 1 << 31)
        total = symbols.total()
        remedies = []

        kept, least = 0, None
        for count in sorted(symbols, reverse=True):
            if (kept := kept + symbols[count]) > room:
                if least is not None:
                    remedies.append(f"--min-word-count {count + 1} drops the rarer ones")
                break
            least = count

        if sample := self.fitting_sample(symbols, room):
            remedies.append(f"{sample} trains on a sample of the documents")
        if total <= room:
            remedies.append("--max-token-length 256 or a smaller vocabulary needs less")
        return TokenmillError(
            f"the merge loop does not fit in {format_size(self.runtime.max_memory)}: the distinct "
            f"pre-tokens hold {format_size(total)}, which needs up to "
            f"{format_size(total * _SAFE_BYTES)}; "
            "raise --max-memory, or train on less: " + ", or ".join(remedies)
        )

    def fitting_sample(self, symbols: Counter[int], room: int) -> str | None:
        """The flag for the largest sample whose distinct words hold at most `room` bytes."""
        # A word that occurs n times is in a sample of share f with a chance of at most f * n.
        shares = (digit / 10**power for power in range(1, 9) for digit in (5, 2, 1))
        fitting = (f for f in shares if sum(min(f * n, 1) * s for n, s in symbols.items()) <= room)
        if symbols.total() <= room or (share := next(fitting, None)) is None:
            return None
        return f"--train-sample {share * (self.training.train_sample or 1):.8f}".rstrip("0")
