from datadownload_services.cli import main

if __name__ == "__main__":
    main(prog_name="datadownload-server")
