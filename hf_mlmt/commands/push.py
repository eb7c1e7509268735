"""`mlmt push`: a model to the Hub."""

from hf_mlmt.errors import UserError
from hf_mlmt.publish.hub import push_folder
from hf_mlmt.publish.uploading import Destination


def push(name: str, repo_id: str, public: bool, private: bool) -> str:
    """Upload a model, and return the address of its repository."""
    if public and private:
        raise UserError("Give --public or --private, not both.")
    return str(push_folder(name, Destination(repo_id, private=False if public else private or None)).repo_url)
