"""Every check of a dataset, in order. The first failure is raised."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from tokenmill import _kernel
from tokenmill.dataset.dataset import Dataset
from tokenmill.dataset.manifest import Manifest
from tokenmill.errors import InputError, UnexpectedError, VerificationError
from tokenmill.runtime.record import FileRecord
from tokenmill.runtime.resources import Runtime
from tokenmill.runtime.threads import ordered_map
from tokenmill.sources.record import SourceRecord
from tokenmill.tokenized.record import ArrayRecord
from tokenmill.tokenizer.coder import Coder, cache_bytes
from tokenmill.tokenizer.model import Model
from tokenmill.units import counted
from tokenmill.verify import documents, probes, reference
from tokenmill.verify.memory import beside_reference
from tokenmill.verify.origins import check_origins
from tokenmill.verify.report import UNTRAINED, Coverage, Report
from tokenmill.verify.scan import Scan, WordTally, walker_for
from tokenmill.verify.stored import StoredArray, open_stored
from tokenmill.verify.tokenizer import check_tokenizer, load_tokenizer


def verify(
    dataset: Dataset, runtime: Runtime, *, full: bool = False, hashes: bool = True
) -> Report:
    """`hashes` is off in a build, which has only just read each file to hash it."""
    report = Report(True, reference.NAME)
    manifest = dataset.manifest
    if hashes:
        _check_hashes(dataset, runtime)
        report.add(
            "files",
            "build/manifest.json",
            f"All {len(manifest.files)} files have their size and SHA-256.",
        )
    else:
        report.add(
            "files",
            "build/manifest.json",
            "Each file's size and SHA-256 were read back from the disk.",
        )
    for folder in manifest.tokenizers:
        with _damage_fails():
            model = load_tokenizer(dataset, folder)
        remaining = beside_reference(runtime, model)
        with _damage_fails(), reference.without_own_threads():
            _check_tokenizer_and_arrays(dataset, folder, model, report, remaining, full)
    _check_expectations(dataset, report)
    if any(corpus.exports for corpus in manifest.corpora.values()):
        report.not_checked.append(
            "The copies in other trainers' formats, beyond their hashes: they are made from the "
            "arrays above."
        )
    report.not_checked.append(UNTRAINED)
    return report


def _check_tokenizer_and_arrays(
    dataset: Dataset, folder: str, model: Model, report: Report, runtime: Runtime, full: bool
) -> None:
    manifest, path = dataset.manifest, f"{folder}/tokenizer.json"
    hf = reference.HfReference(dataset.locate(path), path, model)  # It loads beside the next check.
    check_tokenizer(dataset, folder, model)
    detail = f"Its files agree with each other and with the manifest: {model.size:,} tokens."
    report.add("tokenizer", folder, detail)
    coder, walker = Coder(model, cache_bytes(runtime) // 4), walker_for(model, runtime)
    for name, split, listed in manifest.arrays():
        if listed.tokenizer == folder:
            sources = _sources(manifest, split, listed)
            array = open_stored(listed, dataset.locate, coder, f"{name} {split}", sources)
            _check_array(array, walker, hf, report, runtime, full)
            if listed.mask:
                from tokenmill.verify.conversations import check_conversations

                check_conversations(array, dataset, name, split, hf, report, runtime, full=full)
    is_probed = model.original or not model.is_plain
    if is_probed and (compared := probes.check_reading(coder, hf, path)):
        detail = f"{reference.NAME} gives the same ids for {compared} awkward texts."
        report.add("reading", path, detail)


def _sources(manifest: Manifest, split: str, array: ArrayRecord) -> list[SourceRecord]:
    if not array.shuffle:
        return array.sources
    parts = (manifest.corpora[name] for name in array.shuffle.parts if name in manifest.corpora)
    return [source for part in parts for source in part.sources_of(split)]


@contextmanager
def _damage_fails() -> Iterator[None]:
    """Here, a file that cannot be read is a failed check and not a wrong call."""
    try:
        yield
    except InputError as error:
        raise VerificationError(error.message) from None


def _check_hashes(dataset: Dataset, runtime: Runtime) -> None:
    listed = dataset.manifest.files
    located = {path: dataset.locate(path) for path in listed}

    def check(path: str) -> int:
        if not located[path].is_file():
            raise VerificationError(f"{path} is missing; rerun the build")
        if (found := FileRecord.of(located[path])) != listed[path]:
            what = "size" if found.bytes != listed[path].bytes else "SHA-256"
            raise VerificationError(
                f"{path} does not have the {what} that the manifest lists; rerun the build"
            )
        return found.bytes

    with runtime.reporter.stage(
        "hash files", sum(record.bytes for record in listed.values())
    ) as advance:
        for size in ordered_map(check, listed, runtime.workers):
            advance(size)


def _check_array(
    array: StoredArray,
    walker: _kernel.Walker16,
    hf: reference.HfReference,
    report: Report,
    runtime: Runtime,
    full: bool,
) -> None:
    record, name, tokens = array.record, array.name, len(array.ids)
    if not record.dtype == array.dtype.name == f"uint{8 * array.model.id_bytes}":
        raise VerificationError(
            f"{name} holds {array.dtype.name}, which is not the type for {record.tokenizer}"
        )
    if not 0 < tokens == record.tokens == array.stretch_starts[-1]:
        raise VerificationError(
            f"{name} holds {tokens:,} tokens, which is not what the manifest lists"
        )
    if array.offsets.id_bytes != 8:
        raise VerificationError(f"{record.offsets} does not hold uint64")

    if origins := array.tokens.origins:
        check_origins(array, origins, sum(source.files for source in array.sources))
    with runtime.reporter.stage(f"verify {array.label}", tokens * array.ids.id_bytes) as advance:
        words = Scan(array, walker, hf, runtime).run(advance)
    proof = "decode to the hash of their source text"
    if record.shuffle:
        proof = "have the hash of the documents that were taken from their source text"
    if not array.model.round_trips:
        proof += " as the tokenizer changed it"
    report.add(
        "text",
        name,
        f"Its {tokens:,} ids are in the vocabulary of {record.tokenizer}, {proof}, and are that "
        "text's encoding.",
    )
    report.add(
        "offsets", record.offsets, f"Its {record.documents:,} documents agree with the separators."
    )
    if record.origins:
        report.add("origins", record.origins, "Each document has the origin that was recorded.")
    if packing := record.packing:
        from tokenmill.verify.packing import check_packing

        check_packing(array.tokens, packing)
        detail = f"It holds each of {packing.segments:,} segments once, and each row has a target."
        report.add("packing", packing.file, detail)
    tally = documents.compare(array, hf, runtime, full=full)
    if not (tally.tokens or words.agreed):
        raise VerificationError(
            f"{name} is not verified: {reference.NAME} gave up on all of its text, or has no "
            "room for it; raise --max-memory, train with --max-token-length, or build with "
            "--no-verify"
        )
    _report_coverage(array, tally, words, report, full)
    if words.unchecked or tally.unchecked:
        runtime.reporter.notice(report.not_checked[-1])


def _report_coverage(
    array: StoredArray,
    tally: documents.DocumentTally,
    words: WordTally,
    report: Report,
    full: bool,
) -> None:
    name, agreed = array.name, tally.offered - len(tally.unchecked)
    report.judged[name] = Coverage(agreed, tally.tokens, len(tally.unchecked), words.unchecked)
    which = f" but {words.unchecked:,}" if words.unchecked else ""
    detail = f"{reference.NAME} gives the same ids for every distinct pre-token{which}."
    report.add("pre-tokens", name, detail)
    if agreed:
        which = (
            "all" if agreed == array.record.documents else f"a sample (seed {documents.SEED}) of"
        )
        amount = f"{counted(agreed, 'document')}, {tally.tokens:,} tokens"
        report.add("documents", name, f"{reference.NAME} gives the same ids for {which} {amount}.")
    if others := array.record.documents - tally.offered:
        report.not_checked.append(
            f"{name}: how {reference.NAME} splits the other {others:,} documents; --full checks "
            "them all."
        )
    if tally.in_excerpts:
        how = "in excerpts" if full else "at the start"
        report.not_checked.append(
            f"{name}: {reference.NAME} saw {counted(tally.in_excerpts, 'very long document')} only "
            f"{how}, not whole."
        )
    if words.unchecked or tally.unchecked:
        report.not_checked.append(
            f"{name}: {reference.NAME} gave up on, or has no room for, "
            f"{counted(words.unchecked, 'pre-token')} and "
            f"{counted(len(tally.unchecked), 'document')}, "
            f"which were only decoded and encoded again. It agreed on the rest."
        )


def _check_expectations(dataset: Dataset, report: Report) -> None:
    for name, corpus in dataset.manifest.corpora.items():
        folder = dataset.manifest.tokenizer_of(corpus)
        answers: dict[str, tuple[str, object]] = {  # the file that gives each, and its value
            f"{split}_tokens": (array.ids[0], array.tokens)
            for split, array in corpus.arrays.items()
        }
        digest = dataset.manifest.tokenizers[folder].merges_digest
        answers["merges_digest"] = folder, digest
        for key, expected in asdict(corpus.expect).items():
            subject, found = answers.get(key, (name, None))
            if expected is None:
                continue
            if found != expected:
                raise UnexpectedError(
                    f"{subject}: the recipe expects {name}'s {key} to be {expected}, but it is "
                    f"{found}; "
                    "check the sources and settings, or change the expectation"
                )
            report.add("known answer", subject, f"{key} is {expected}, as the recipe expects.")
