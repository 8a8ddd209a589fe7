# Needs nvcc on the PATH, and graphlease.pc where pkg-config looks.

NVCCFLAGS ?= -O2 -arch=sm_80

engine: engine.o
	$(CXX) -o $@ $^ $(shell pkg-config --libs graphlease)

engine.o: engine.cu
	nvcc -std=c++17 $(NVCCFLAGS) $(shell pkg-config --cflags graphlease) -c -o $@ $<
