"""The bundled kernels. A file whose name starts with an underscore is no kernel."""
