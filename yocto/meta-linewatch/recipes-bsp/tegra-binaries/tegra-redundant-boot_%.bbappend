# NVIDIA's verifier marks every boot good. The health gate takes its place. Masking the unit would break the image build.
SYSTEMD_AUTO_ENABLE = "disable"
