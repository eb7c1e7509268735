from tests.text_encoders.conftest import encoder, encoders, on_encoder

__all__ = ["encoder", "encoders", "on_encoder"]
