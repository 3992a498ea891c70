# The default target serves models. `--target training` runs every command.
# With `--build-arg TEXT=1`, either has the extra `text`, for models with embeddings.
# BASE is any Linux image with Python 3.11 or newer, as `python`, and pip.
ARG BASE=python:3.13-slim

FROM ${BASE} AS builder
# With SOURCE_DATE_EPOCH set, bytecode is checked by hash, so it outlasts a change of file times.
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 SOURCE_DATE_EPOCH=1577836800
RUN python -m venv --without-pip /opt/fitserve
WORKDIR /source

FROM builder AS source
COPY pyproject.toml hatch_build.py README.md LICENSE deploy/healthcheck.py ./
COPY app app
# The examples by name, so that a private model trained into ./models stays out of the image.
COPY models/default.txt models/
COPY models/iris models/iris
COPY models/titanic models/titanic
COPY models/spam models/spam
# This compiles the kernels. Where the base has no C compiler, pip fetches Zig for this stage alone.
RUN chmod -R a+rX . && python -m pip wheel --no-deps --wheel-dir /wheel .

FROM builder AS serving-packages
ARG TEXT
COPY requirements/serving.txt requirements/text.txt ./
RUN python -m pip --python /opt/fitserve/bin/python install --no-deps -r serving.txt \
    ${TEXT:+-r text.txt}
COPY --from=source /wheel /wheel
RUN python -m pip --python /opt/fitserve/bin/python install --no-deps /wheel/*.whl

FROM builder AS training-packages
ARG TEXT
COPY requirements/serving.txt requirements/training.txt requirements/text.txt ./
RUN python -m pip --python /opt/fitserve/bin/python install --no-deps -r serving.txt -r training.txt \
    ${TEXT:+-r text.txt}
COPY --from=source /wheel /wheel
RUN python -m pip --python /opt/fitserve/bin/python install --no-deps /wheel/*.whl

FROM ${BASE} AS runtime
# The slim image has no bytecode for the standard library, and a read-only root can keep none.
RUN python -m compileall -q --invalidation-mode checked-hash -x '/(site-packages|test|idlelib)/' \
        "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && echo 'fitserve:x:10001:10001::/tmp:/sbin/nologin' >> /etc/passwd \
    && echo 'fitserve:x:10001:' >> /etc/group
COPY --from=source /source/healthcheck.py /opt/healthcheck.py
COPY --from=source --chown=10001:10001 /source/models /models
# FITSERVE_IMAGE_* yield to a platform's variables, such as PORT. FITSERVE_PORT would not.
ENV PATH=/opt/fitserve/bin:$PATH \
    HOME=/tmp \
    FITSERVE_IMAGE_HOST=0.0.0.0 \
    FITSERVE_IMAGE_PORT=8080 \
    FITSERVE_IMAGE_MODELS=/opt/ml/model:/mnt/models:/models
# From here, every command's default of ./models is /models.
WORKDIR /
# A number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
# The second is for gRPC, which FITSERVE_GRPC_PORT=8081 turns on.
EXPOSE 8080 8081
# SageMaker sets SAGEMAKER_BIND_TO_PORT only for an image that says that it follows it.
LABEL com.amazonaws.sagemaker.capabilities.accept-bind-to-port=true
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-I", "-S", "/opt/healthcheck.py"]
ENTRYPOINT ["fitserve"]
CMD ["serve"]

FROM runtime AS training
COPY --from=training-packages /opt/fitserve /opt/fitserve

FROM runtime AS serving
COPY --from=serving-packages /opt/fitserve /opt/fitserve
