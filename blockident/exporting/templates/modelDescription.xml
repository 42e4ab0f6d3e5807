<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="{{ model.name }}" guid="{{ guid }}"
    generationTool="blockident" variableNamingConvention="flat" numberOfEventIndicators="0">
  <CoSimulation modelIdentifier="{{ model.name }}" canHandleVariableCommunicationStepSize="true"
      canGetAndSetFMUstate="true" canSerializeFMUstate="true" canNotUseMemoryManagementFunctions="true">
    <SourceFiles>
      <File name="{{ model.name }}.c"/>
      <File name="{{ model.name }}_fmu.c"/>
    </SourceFiles>
  </CoSimulation>
  <DefaultExperiment startTime="0" stepSize="{{ dt }}"/>
  <ModelVariables>
  {% for name, label in input %}
    <ScalarVariable name="{{ name }}" valueReference="{{ loop.index0 }}" description="{{ label }}"
        causality="input" variability="discrete"><Real start="0"/></ScalarVariable>
  {% endfor %}
  {% for name, label in output %}
    <ScalarVariable name="{{ name }}" valueReference="{{ input | length + loop.index0 }}" description="{{ label }}"
        causality="output" variability="discrete" initial="calculated"><Real/></ScalarVariable>
  {% endfor %}
  </ModelVariables>
  <ModelStructure>
  {% for list in "Outputs", "InitialUnknowns" %}
    <{{ list }}>
    {% for _ in output %}
      <Unknown index="{{ input | length + loop.index }}"/>
    {% endfor %}
    </{{ list }}>
  {% endfor %}
  </ModelStructure>
</fmiModelDescription>
