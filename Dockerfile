FROM python:3.12-slim
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY stream_te stream_te
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home encoder \
    && install -d -o encoder -m 700 /data
USER encoder
WORKDIR /data
ENTRYPOINT ["stream-te"]
