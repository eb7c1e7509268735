"""What all formats share: decoding, inline markup as numbered tags, and replacing stretches of a file."""
