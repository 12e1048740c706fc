FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=""
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=${VERSION}" -o /out/countersign ./cmd/countersign \
 && mkdir /out/data /out/root && mkdir -m 1777 /out/root/tmp

FROM scratch
# `countersign test` and `countersign demo` work in /tmp.
COPY --from=build /out/root/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/countersign /usr/local/bin/countersign
COPY --from=build --chown=65532:65532 /out/data /var/lib/countersign
USER 65532:65532
# Mount countersign.yaml and the policy folder at /etc/countersign. In that file,
# put `state` and `keys` under /var/lib/countersign, and listen on 0.0.0.0.
WORKDIR /etc/countersign
VOLUME /var/lib/countersign
EXPOSE 8080 8081 8082
ENTRYPOINT ["/usr/local/bin/countersign"]
CMD ["serve"]
