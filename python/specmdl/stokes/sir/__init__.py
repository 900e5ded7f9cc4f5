"""The SIR program of Ruiz Cobo & del Toro Iniesta (1992): its files, and a driver for it."""
