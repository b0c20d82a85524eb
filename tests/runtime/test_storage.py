"""How results cross from the runner to the judge."""

import torch

from xeforge.runtime.inside import storage


def shelved(folder, **tensors):
    shelf = storage.Shelf(folder)
    stored = shelf.put(tensors)
    shelf.write()
    return stored


def test_a_result_of_many_pieces_comes_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_PIECE_BYTES", 7)
    tensors = {"turned": torch.arange(30.0).view(5, 6).T, "empty": torch.zeros(0, 3), "one": torch.tensor(2)}
    for stored in shelved(tmp_path, **tensors):
        assert torch.equal(storage.read(tmp_path, stored), tensors[stored.name])


def test_earlier_results_take_no_room(tmp_path):
    shelved(tmp_path, first=torch.ones(9), second=torch.ones(9))
    (stored,) = shelved(tmp_path, only=torch.zeros(2))
    assert [file.name for file in tmp_path.iterdir()] == [stored.file]
    assert storage.read(tmp_path, stored).tolist() == [0, 0]
