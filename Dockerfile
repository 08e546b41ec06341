FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p sealpack-registry && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/sealpack-registry /usr/local/bin/
COPY --from=build --chown=65532:65532 /data /data
ENV SEALPACK_REGISTRY_DATA=/data SEALPACK_REGISTRY_LISTEN=0.0.0.0:7878
USER 65532:65532
VOLUME /data
EXPOSE 7878
ENTRYPOINT ["/usr/local/bin/sealpack-registry"]
CMD ["serve"]
