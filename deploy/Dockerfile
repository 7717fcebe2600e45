# A worker. Add the programs and packages that your charts use.
FROM python:3.11-slim
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /tmp/hyperchart/
COPY src /tmp/hyperchart/src
RUN pip install --no-cache-dir '/tmp/hyperchart[temporal,s3,view]' && rm -rf /tmp/hyperchart
# The project folder must be writable for this user.
ARG UID=1000
RUN useradd --create-home --uid "$UID" worker && install -d -o worker /var/lib/hyperchart
USER worker
