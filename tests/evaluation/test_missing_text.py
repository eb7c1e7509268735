"""What `mlmt evaluate` says when a split or a pair's translations are not there."""

import shutil

from tests import toy


def test_a_folder_that_lacks_a_pair_says_which_it_has(corpus, mlmt, tmp_path):
    shutil.copy(corpus / "test.de", tmp_path / "en_de.translation.txt")
    command = ["evaluate", tmp_path, "--data", corpus, "--pairs"]
    assert mlmt(*command, "en:de,en:ru", code=2).err == (
        f"Error: {tmp_path} has no translations of en:ru, which would be in en_ru.translation.txt. It has: "
        "en_de.translation.txt. Name the pairs to score with --pairs.\n"
    )
    assert "100.0" in mlmt(*command, "en:de").out


def test_a_corpus_of_training_files_offers_its_dev_split(mlmt, tmp_path):
    corpus = toy.write_corpus(tmp_path / "corpus", [("train", 400)])
    options = ["--data", corpus, "--pairs", "en:de"]
    message = mlmt("evaluate", corpus / "train.de", *options, code=2).err
    assert "no test split for en:de. It has: train, dev (held out of train)." in message
    assert "100.0" in mlmt("evaluate", corpus / "train.de", *options, "--split", "dev").out
