"""`mlmt push`: uploading a model to the Hub."""

from hf_mlmt.errors import UserError
from hf_mlmt.publish.hub import push_folder
from hf_mlmt.publish.uploading import Destination


def push(name: str, repo_id: str, public: bool, private: bool) -> str:
    """Upload a model, and return the address of its repository."""
    if public and private:
        raise UserError("Give --public or --private, not both.")
    destination = Destination(repo_id)
    if public or private:
        destination = destination._replace(private=private)
    return str(push_folder(name, destination).repo_url)
