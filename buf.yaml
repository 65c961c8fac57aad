version: v2
modules:
  - path: protos
    breaking:
      use: [FILE]
      # Only the servers of one release exchange these messages, and none is stored.
      ignore: [protos/datadownload/v1/body.proto]
  # google/api/*.proto, copied from googleapis-common-protos by `make lint`.
  - path: build/googleapis
    lint:
      ignore: [build/googleapis]
    breaking:
      ignore: [build/googleapis]
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC]
  except:
    # The AIPs return the resource itself from Get, Create and Update.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use: [FILE]
