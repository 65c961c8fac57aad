# `app` runs any role but two, for which `gdal` adds GDAL. `stores` adds the stores and the broker.

FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
# The build gets Node from conda-forge. With CI set, it fails rather than leave the web app out.
ENV CI=true
RUN python -m venv /opt/datadownload \
    && /opt/datadownload/bin/pip install --no-cache-dir --constraint requirements-dev.txt ".[server]"

FROM python:3.11-slim AS base
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home datadownload \
    && install --directory --owner=10001 --group=10001 --mode=700 \
        /archive /data /geodatabases /secrets /opt/cache
COPY --from=build /opt/datadownload /opt/datadownload
ENV PATH=/opt/datadownload/bin:$PATH XDG_CACHE_HOME=/opt/cache \
    MALLOC_ARENA_MAX=2 ARROW_DEFAULT_MEMORY_POOL=system
USER 10001:10001

FROM base AS stores
RUN datadownload-server install-stores \
    && rm -rf /opt/cache/datadownload/packages /opt/cache/datadownload/repodata

FROM base AS gdal
RUN programs=$(datadownload-server install-gdal) && ln -s "$programs" /opt/cache/gdal \
    && rm -rf /opt/cache/datadownload/packages /opt/cache/datadownload/repodata
ENV DATADOWNLOAD_GEO__GDAL_DIR=/opt/cache/gdal

FROM base AS app
CMD ["datadownload-server", "serve", "all"]
