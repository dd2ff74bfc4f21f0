"""The steps between decoding and output that files, Kafka and `Encoder` share."""
